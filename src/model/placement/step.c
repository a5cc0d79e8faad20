#include "model/placement/step.h"

#include "base/clock.h"
#include "model/placement/draft.h"
#include "model/placement/needs.h"

#include <string.h>

/* What a step works out once for each group that it places. */
typedef struct {
    const Json *group;
    Needs needs;
    bool keeps_data;
    Json *details;
    const char *details_text; /* of `details`, for the last allocation */
} GroupDraft;

static void free_draft(void *data)
{
    GroupDraft *draft = data;
    needs_clear(&draft->needs);
    json_object_put(draft->details);
    g_free(draft);
}

static GroupDraft *draft_for(GHashTable *drafts, const Plan *plan, int position)
{
    GroupDraft *draft = g_hash_table_lookup(drafts, GINT_TO_POINTER(position));
    if (draft)
        return draft;

    const Json *group = js_item(js_member(plan->job, "TaskGroups"), position);
    const Json *disk = js_member(group, "EphemeralDisk");
    draft = g_new(GroupDraft, 1);
    *draft = (GroupDraft){.group = group,
                          .needs = needs_of_group(plan->job, group),
                          .keeps_data = js_bool(disk, "Sticky") || js_bool(disk, "Migrate"),
                          .details = draft_common(group)};
    g_hash_table_insert(drafts, GINT_TO_POINTER(position), draft);
    return draft;
}

static int port_at(const Plan *plan, guint position)
{
    return g_array_index(plan->ports, int, position);
}

static bool is_shared(const Plan *plan, const Placement *placement, int port)
{
    for (guint i = 0; i < placement->shared_port_count; i++)
        if (port_at(plan, placement->first_shared_port + i) == port)
            return true;
    return false;
}

static void add_room(Json *encoded, const Plan *plan, const Placement *placement,
                     const Needs *needs)
{
    js_set_string(encoded, "NodeID", placement->node->id);
    js_set_int(encoded, "NodeIndex", placement->node->index);
    js_set_int(encoded, "CPU", needs->cpu);
    js_set_int(encoded, "MemoryMB", needs->memory_mb);
    js_set_int(encoded, "SharedCPU", placement->shared_cpu);
    js_set_int(encoded, "SharedMemoryMB", placement->shared_memory_mb);

    Json *ports = js_set(encoded, "Ports", json_object_new_array());
    Json *free_ports = js_set(encoded, "FreePorts", json_object_new_array());
    const GArray *fixed = needs->static_ports;
    for (guint i = 0; i < fixed->len + needs->dynamic_ports; i++) {
        const int port = port_at(plan, placement->first_port + i);
        js_append(ports, json_object_new_int(port));
        if (!is_shared(plan, placement, port) &&
            !(i < fixed->len && g_array_index(fixed, StaticPort, i).is_shared))
            js_append(free_ports, json_object_new_int(port));
    }
}

/* Gives the new allocation's id, borrowed from `encoded`. */
static const char *add_placement(Json *encoded, const Plan *plan, const Action *action,
                                 const GroupDraft *draft, const char *eval_id)
{
    add_room(encoded, plan, action->placement, &draft->needs);
    Json *alloc =
        js_set(encoded, "Document", draft_document(plan->job, draft->group, action->placement));
    js_set_string(alloc, "EvalID", eval_id);
    if (action->placement->is_successor) {
        js_set_string(alloc, "PreviousAllocation", action->alloc.text);
        js_set_bool(encoded, "KeepsData", draft->keeps_data);
    }
    return js_string(alloc, "ID");
}

/* `successor` may be NULL. */
static void add_changes(Json *encoded, const Plan *plan, const Action *action,
                        const char *successor)
{
    js_set_string(encoded, "AllocID", action->alloc.text);
    js_set_int(encoded, "Standing", action->standing);
    if (action->old_copy)
        js_set_int(encoded, "OldCopy", action->old_copy);
    if (action->owes_successor)
        js_set_bool(js_set(encoded, "Transition", json_object_new_object()), "ForceReschedule",
                    true);

    g_autoptr(Json) changes = json_object_new_object();
    if (action->stops)
        js_set_string(changes, "DesiredStatus", "stop");
    if (action->why)
        js_set_string(changes, "DesiredDescription", action->why);
    if (successor)
        js_set_string(changes, "NextAllocation", successor);
    if (action->followup_at) {
        const Followup *followup = &g_array_index(plan->followups, Followup, action->followup);
        g_autofree char *time = clock_format(followup->time);
        js_set_string(changes, "FollowupEvalID", followup->id.text);
        js_set_string(encoded, "FollowupAt", time);
    }
    if (js_length(changes))
        js_set(encoded, "Changes", g_steal_pointer(&changes));
}

/* Appends an object without its closing brace. */
static void append_open(GString *out, const char *object)
{
    g_string_append_len(out, object, (gssize)strlen(object) - 1);
}

/* The details are most of a step, and differ little within a group, so they are joined as text. */
static void append_details(GString *out, const Plan *plan, const Placement *placement,
                           GroupDraft *draft)
{
    if (!draft->details_text || group_network(draft->group)) {
        const bool has_ports = placement->first_port < plan->ports->len;
        draft_set_network(draft->details, draft->group, placement->node->address,
                          has_ports ? &g_array_index(plan->ports, int, placement->first_port)
                                    : NULL);
        draft->details_text = js_text(draft->details);
    }
    g_string_append(out, ",\"Details\":");
    append_open(out, draft->details_text);
    g_string_append(out, ",\"Metrics\":");
    g_string_append(out, placement->metrics);
    g_string_append_c(out, '}');
}

static void append_action(GString *out, const Plan *plan, const Action *action, GHashTable *drafts,
                          const char *eval_id)
{
    const Placement *placement = action->placement;
    GroupDraft *draft = placement ? draft_for(drafts, plan, placement->group) : NULL;
    g_autoptr(Json) encoded = json_object_new_object();
    const char *placed = placement ? add_placement(encoded, plan, action, draft, eval_id) : NULL;
    if (*action->alloc.text)
        add_changes(encoded, plan, action, placement && placement->is_successor ? placed : NULL);

    append_open(out, js_text(encoded));
    if (placement)
        append_details(out, plan, placement, draft);
    g_string_append_c(out, '}');
}

static guint rows_written_by(const Action *action)
{
    return (action->placement != NULL) + (*action->alloc.text != '\0');
}

char *step_encode(const Plan *plan, guint *next, const StepOptions *options)
{
    g_autoptr(Json) head = json_object_new_object();
    js_set_string(head, "EvalID", options->eval_id);
    js_set_string(head, "JobType", js_string(plan->job, "Type"));
    js_set_int(head, "JobVersion", js_int(plan->job, "Version"));
    js_set_int(head, "JobCopy", options->job_copy);

    g_autoptr(GHashTable) drafts = g_hash_table_new_full(NULL, NULL, NULL, free_draft);
    GString *out = g_string_new(NULL);
    append_open(out, js_text(head));
    g_string_append(out, ",\"Actions\":[");
    for (guint rows = 0; *next < plan->actions->len; ++*next) {
        const Action *action = &g_array_index(plan->actions, Action, *next);
        if (rows > 0) {
            if (rows + rows_written_by(action) > options->most_rows ||
                out->len > options->most_bytes)
                break;
            g_string_append_c(out, ',');
        }
        rows += rows_written_by(action);
        append_action(out, plan, action, drafts, options->eval_id);
    }
    g_string_append(out, "]}");
    return g_string_free(out, FALSE);
}

Json *step_outcome(const Plan *plan)
{
    Json *outcome = json_object_new_object();
    js_set(outcome, "Failed", json_object_get(plan->failed));
    js_set(outcome, "Queued", json_object_get(plan->queued));
    js_set(outcome, "Wants", json_object_get(plan->wants));
    js_set_bool(outcome, "IsRolling", plan->is_rolling);
    js_set_bool(outcome, "AwaitsHeartbeat", plan->awaits_heartbeat);
    js_set_bool(outcome, "IsEmpty", plan->actions->len == 0);
    return outcome;
}
