/* Who waits for which topics. On the loop. A waiter is only a pointer here. */
#pragma once
#include "worker/cache/changes.h"

typedef struct Parking Parking;

Parking *parking_new(void);
void parking_free(Parking *parking);

void parking_add(Parking *parking, void *waiter, GPtrArray *topics);
void parking_remove(Parking *parking, void *waiter);

/* Those whom the changes touch, each once; with NULL, everyone. They stay parked. */
GList *parking_find(const Parking *parking, const Changes *changes);
