#include "model/placement/roster.h"

#include "model/job/job.h"

struct Roster {
    Json *job;
    size_t job_cost;
    GHashTable *groups;    /* a group's name to its position, plus one */
    GArray *allocs;        /* of RosterAlloc */
    GHashTable *positions; /* an allocation's id to its position there, plus one */
    GHashTable *copies;    /* the id of an older copy to a bool for each group: it runs the same */
    GArray *to_compare;    /* of int64_t: the copies whose bools are not yet set */
};

static void clear_alloc(void *data)
{
    AllocDetails *details = ((RosterAlloc *)data)->details;
    g_free(details->ports);
    g_free(details->followup_id);
    g_free(details->tracker);
    g_free(details);
}

Roster *roster_new(Json *job)
{
    Roster *roster = g_new(Roster, 1);
    *roster = (Roster){.job = job,
                       .job_cost = js_cost(job),
                       .groups = g_hash_table_new(g_str_hash, g_str_equal),
                       .allocs = g_array_new(FALSE, FALSE, sizeof(RosterAlloc)),
                       .positions = g_hash_table_new(g_str_hash, g_str_equal),
                       .copies = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, g_free),
                       .to_compare = g_array_new(FALSE, FALSE, sizeof(int64_t))};
    g_array_set_clear_func(roster->allocs, clear_alloc);
    JS_EACH_ITEM (js_member(job, "TaskGroups"), group)
        g_hash_table_insert(roster->groups, (char *)js_string(group.value, "Name"),
                            GSIZE_TO_POINTER(group.position + 1));
    return roster;
}

void roster_free(Roster *roster)
{
    g_array_unref(roster->to_compare);
    g_hash_table_unref(roster->copies);
    g_hash_table_unref(roster->positions);
    g_array_unref(roster->allocs);
    g_hash_table_unref(roster->groups);
    json_object_put(roster->job);
    g_free(roster);
}

Json *roster_job(const Roster *roster)
{
    return roster->job;
}

int roster_group(const Roster *roster, const char *name)
{
    return GPOINTER_TO_INT(g_hash_table_lookup(roster->groups, name)) - 1;
}

const GArray *roster_allocs(const Roster *roster)
{
    return roster->allocs;
}

static void note_position(Roster *roster, guint position)
{
    g_hash_table_insert(roster->positions,
                        g_array_index(roster->allocs, RosterAlloc, position).details->id.text,
                        GUINT_TO_POINTER(position + 1));
}

void roster_remove(Roster *roster, const char *id)
{
    const guint found = GPOINTER_TO_UINT(g_hash_table_lookup(roster->positions, id));
    if (!found)
        return;
    g_hash_table_remove(roster->positions, id);
    g_array_remove_index_fast(roster->allocs, found - 1);
    if (found <= roster->allocs->len)
        note_position(roster, found - 1);
}

void roster_put(Roster *roster, RosterAlloc alloc)
{
    roster_remove(roster, alloc.details->id.text);
    alloc.details = g_memdup2(alloc.details, sizeof *alloc.details);
    g_array_append_val(roster->allocs, alloc);
    note_position(roster, roster->allocs->len - 1);

    const int64_t copy = alloc.details->job_copy;
    if (copy && !alloc.is_current && alloc.group >= 0 && roster_alloc_is_live(&alloc) &&
        !g_hash_table_contains(roster->copies, &copy)) {
        g_hash_table_insert(roster->copies, g_memdup2(&copy, sizeof copy),
                            g_new0(bool, js_length(js_member(roster->job, "TaskGroups"))));
        g_array_append_val(roster->to_compare, copy);
    }
}

int64_t roster_copy_to_compare(const Roster *roster)
{
    const GArray *copies = roster->to_compare;
    return copies->len ? g_array_index(copies, int64_t, copies->len - 1) : 0;
}

static bool agree(const Json *one, const Json *other, const char *member)
{
    return json_object_equal(js_member(one, member), js_member(other, member));
}

static bool groups_agree(const Json *one, const Json *other)
{
    static const char *const members[] = {"Tasks",         "Networks", "Services",
                                          "EphemeralDisk", "Meta",     "Consul"};
    for (size_t i = 0; i < G_N_ELEMENTS(members); i++)
        if (!agree(one, other, members[i]))
            return false;
    return true;
}

void roster_compare(Roster *roster, int64_t copy, const Json *job)
{
    g_assert(copy == roster_copy_to_compare(roster));
    g_array_set_size(roster->to_compare, roster->to_compare->len - 1);
    if (!job || !agree(job, roster->job, "Meta"))
        return;

    bool *is_same = g_hash_table_lookup(roster->copies, &copy);
    JS_EACH_ITEM (js_member(roster->job, "TaskGroups"), group)
        is_same[group.position] =
            groups_agree(job_group(job, js_string(group.value, "Name")), group.value);
}

bool roster_runs_the_same(const Roster *roster, const RosterAlloc *alloc)
{
    const bool *is_same = g_hash_table_lookup(roster->copies, &alloc->details->job_copy);
    return is_same && is_same[alloc->group];
}

size_t roster_cost(const Roster *roster)
{
    /* The array and the table are up to half empty, and malloc keeps a header for each block. */
    enum { OVERHEAD = 96 };
    return roster->job_cost +
           roster->allocs->len * (sizeof(RosterAlloc) + sizeof(AllocDetails) + OVERHEAD);
}
