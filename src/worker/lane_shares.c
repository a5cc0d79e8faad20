#include "worker/lane_shares.h"

#include <glib.h>

/* Writes take turns at the counter, so a lane of writes has no use for a second thread. Work that
 * lasts leaves a thread for small writes, and work that can wait for the counter leaves one for
 * reads. Reads leave one for the urgent lanes, and those that last leave another for the rest. */
bool lane_has_room(Lane lane, const int running[LANE_COUNT], int threads)
{
    const int large_writes = running[LANE_BULK] + running[LANE_SCHEDULER];
    const int long_reads = running[LANE_SLOW] + running[LANE_INQUIRY];
    const bool may_last = large_writes + long_reads + running[LANE_SIGNING] < threads - 1;
    const bool may_read = running[LANE_QUICK] + long_reads < threads - 1;
    const bool may_read_long = may_read && may_last && long_reads < threads - 2;
    switch (lane) {
    case LANE_WRITE:
        return running[lane] == 0;
    case LANE_BULK:
    case LANE_SCHEDULER:
        return running[lane] == 0 && may_last && large_writes < threads - 2;
    case LANE_QUICK:
        return may_read;
    case LANE_SLOW:
        return may_read_long && running[lane] < threads / 2;
    case LANE_INQUIRY:
        return may_read_long && running[lane] < MAX(threads / 4, 1);
    case LANE_SIGNING:
        return running[lane] < MAX(threads / 4, 1);
    default:
        return running[lane] < MAX(threads / 2, 2);
    }
}

bool lane_is_urgent(Lane lane)
{
    return lane >= LANE_SIGNING;
}
