/* How the lanes share a worker's threads. */
#pragma once
#include "app/lane.h"

#include <stdbool.h>

/* Whether `lane` may take an idle thread. `running` counts the threads that each lane has. */
bool lane_has_room(Lane lane, const int running[LANE_COUNT], int threads);

/* Whether its work goes before that of all lanes with lower numbers, however long that has waited.
 */
bool lane_is_urgent(Lane lane);
