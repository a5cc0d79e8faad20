/* Saving an allocation and then reporting it. On the loop.
 *
 * A checkpoint copies one revision, writes it through the allocation's disk queue, and then hands
 * its report to the reporter. So the server hears of a change only after the attempt to save it,
 * and after the file work that came with it, such as wiping a dead task's secrets. Changes that
 * come meanwhile share the next checkpoint. */
#pragma once
#include "agent/alloc/allocation.h"
#include "agent/uplink/reporter.h"

/* Begins one if it is due. Gives the time to retry a save that failed, or INT64_MAX. */
int64_t checkpoint_advance(Allocation *allocation, Reporter *reporter, int64_t now);

/* Queues a save of all that is unsaved, for an agent that is stopping. */
void checkpoint_save_last(Allocation *allocation);

/* Has the allocation reported again, though nothing has changed. */
void checkpoint_repeat_report(Allocation *allocation);
