#include "model/placement/plan.h"

static const Member new_alloc_members[] = {
    {"Document", FIELD(NewAlloc, document)},
    {NULL, STRUCT_FIELD(NewAlloc, usage, usage_members)},
    {0},
};

static const Member followup_members[] = {
    {"ID", FIELD(Followup, id)},
    {"WaitUntil", FIELD(Followup, wait_until)},
    {0},
};

static const Member plan_members[] = {
    {"Changes", FIELD(Plan, changes)},
    {"Refreshed", LIST_FIELD(Plan, refreshed, const char *)},
    {"Placed", STRUCT_LIST_FIELD(Plan, placed, NewAlloc, new_alloc_members)},
    {"Followups", STRUCT_LIST_FIELD(Plan, followups, Followup, followup_members)},
    {"Failed", FIELD(Plan, failed)},
    {"Queued", FIELD(Plan, queued)},
    {"Unfinished", FIELD(Plan, is_unfinished)},
    {0},
};

Plan plan_empty(void)
{
    return (Plan){.changes = json_object_new_object(),
                  .refreshed = g_array_new(FALSE, FALSE, sizeof(char *)),
                  .placed = g_array_new(FALSE, FALSE, sizeof(NewAlloc)),
                  .followups = g_array_new(FALSE, FALSE, sizeof(Followup)),
                  .failed = json_object_new_object(),
                  .queued = json_object_new_object()};
}

void plan_clear(Plan *plan)
{
    contract_clear(plan_members, plan);
}

Json *plan_encode(const Plan *plan)
{
    return contract_encode(plan_members, plan);
}
