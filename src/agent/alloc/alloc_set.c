#include "agent/alloc/alloc_set.h"

#include "agent/alloc/allocation.h"
#include "model/job/job.h"

bool alloc_set_restore(Agent *agent, GError **error)
{
    g_auto(GStrv) ids = data_dir_list_allocations(agent->data_dir);
    for (char **id = ids; *id; id++)
        if (!allocation_restore(agent, *id, error))
            return false;
    return true;
}

static gboolean is_forgotten(void *id, G_GNUC_UNUSED void *value, void *ids)
{
    return !js_has(ids, id);
}

void alloc_set_update(Agent *agent, const Json *changed, const Json *ids)
{
    if (agent->is_stopping)
        return;
    JS_EACH_ITEM (changed, record) {
        Allocation *known = g_hash_table_lookup(agent->allocations, js_string(record.value, "ID"));
        if (known)
            allocation_update(known, record.value);
        else if (!status_has_finished(js_string(record.value, "ClientStatus")) &&
                 !g_hash_table_contains(agent->collected, js_string(record.value, "ID")))
            allocation_receive(agent, record.value);
    }

    g_autoptr(GList) all =
        agent->cautious_until ? g_hash_table_get_values(agent->allocations) : NULL;
    for (const GList *link = all; link; link = link->next)
        if (js_has(ids, ((Allocation *)link->data)->id.text))
            allocation_wake(link->data);
    g_hash_table_foreach_remove(agent->collected, is_forgotten, (void *)ids);
    agent->cautious_until = 0;
}

char **alloc_set_list(const Agent *agent)
{
    g_autofree void **ids = g_hash_table_get_keys_as_array(agent->allocations, NULL);
    return g_strdupv((char **)ids);
}

bool alloc_set_settle_unlisted(Agent *agent, const Json *ids, const Json *removed)
{
    bool has_lost_records = false;
    g_autoptr(GList) all = g_hash_table_get_values(agent->allocations);
    for (const GList *link = all; link; link = link->next) {
        Allocation *allocation = link->data;
        if (js_has(removed, allocation->id.text)) {
            allocation_discard(allocation);
        } else if (!js_has(ids, allocation->id.text) && !allocation->is_discarded) {
            has_lost_records |= !allocation->is_unknown;
            allocation_mark_unknown(allocation);
        }
    }
    return has_lost_records;
}

void alloc_set_close(Agent *agent)
{
    g_autoptr(GList) all = g_hash_table_get_values(agent->allocations);
    for (const GList *link = all; link; link = link->next)
        allocation_close(link->data);
}
