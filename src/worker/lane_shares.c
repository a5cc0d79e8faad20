#include "worker/lane_shares.h"

/* Writes take turns at the counter, so a lane of writes has no use for a second thread. Work that
 * lasts leaves a thread for small writes. Work that can wait for the counter leaves one for reads
 * and heartbeats. */
bool lane_has_room(Lane lane, const int running[LANE_COUNT], int threads)
{
    const int large_writes = running[LANE_BULK] + running[LANE_SCHEDULER];
    const bool may_last = large_writes + running[LANE_SLOW] < threads - 1;
    switch (lane) {
    case LANE_WRITE:
        return running[lane] == 0;
    case LANE_BULK:
    case LANE_SCHEDULER:
        return running[lane] == 0 && may_last && large_writes < threads - 2;
    case LANE_SLOW:
        return running[lane] < threads / 2 && may_last;
    case LANE_HEARTBEAT:
        return running[lane] < 2;
    default:
        return true;
    }
}
