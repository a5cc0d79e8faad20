#include "model/placement/input.h"

static const Member trigger_members[] = {
    {"TriggeredBy", FIELD(EvalTrigger, triggered_by), MAY_BE_NULL},
    {"NodeID", FIELD(EvalTrigger, node_id), MAY_BE_NULL},
    {0},
};

static const Member alloc_members[] = {
    {NULL, FIELD(InputAlloc, document)},
    {"JobCopy", FIELD(InputAlloc, job_copy), MAY_BE_NULL},
    {"JobVersion", FIELD(InputAlloc, job_version)},
    {"FinishedAt", FIELD(InputAlloc, finished_at), MAY_BE_NULL},
    {"AwaitsFollowup", FIELD(InputAlloc, awaits_followup)},
    {NULL, STRUCT_FIELD(InputAlloc, usage, usage_members)},
    {0},
};

static const Member node_members[] = {
    {NULL, FIELD(InputNode, document)},
    {"Used", STRUCT_FIELD(InputNode, used, usage_members)},
    {0},
};

static const Member input_members[] = {
    {"EvalID", FIELD(PlacementInput, eval_id)},
    {"Now", FIELD(PlacementInput, now)},
    {"Triggers", STRUCT_LIST_FIELD(PlacementInput, triggers, EvalTrigger, trigger_members)},
    {"Job", FIELD(PlacementInput, job)},
    {"Allocs", STRUCT_LIST_FIELD(PlacementInput, allocs, InputAlloc, alloc_members), MAY_BE_NULL},
    {"OldJobs", FIELD(PlacementInput, old_jobs), MAY_BE_NULL},
    {"Nodes", STRUCT_LIST_FIELD(PlacementInput, nodes, InputNode, node_members), MAY_BE_NULL},
    {0},
};

bool placement_input_decode(Json *json, PlacementInput *input, GError **error)
{
    return contract_decode(input_members, json, input, error) ||
           fail_within(error, "the placement input is malformed");
}

void placement_input_clear(PlacementInput *input)
{
    contract_clear(input_members, input);
}
