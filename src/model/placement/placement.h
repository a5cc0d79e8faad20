/* Deciding what a job's allocations should be. Pure: no I/O. */
#pragma once
#include "base/json/tree.h"

/* From a situation, as api.eval_claim gives it:
 *
 *   EvalID, Now   the evaluation that places, and the time
 *   Triggers      TriggeredBy and NodeID of each evaluation that is answered
 *   Job           the current version
 *   Allocs        its allocations that are unfinished or not yet replaced, oldest first; each with
 *                 JobCopy, JobVersion, FinishedAt, AwaitsFollowup, and the CPU, MemoryMB and
 *                 Ports that it takes
 *   OldJobs       by JobCopy, the jobs of those that run an older version
 *   Nodes         those that are ready, each with the CPU, MemoryMB and Ports in Used
 *
 * to a plan, as api.eval_apply takes it:
 *
 *   Changes       by id, the members to set in an allocation
 *   Refreshed     ids of allocations that go on running, under the current version
 *   Placed        new allocations: Document, CPU, MemoryMB, Ports
 *   Followups     evaluations for later: ID, WaitUntil
 *   Failed        by group, the metrics that say why an allocation found no node
 *   Queued        by group, how many did not
 *   Unfinished    true if there is more to place than one plan may hold
 *
 * `chance` picks dynamic ports. */
Json *placement_plan(const Json *situation, GRand *chance);
