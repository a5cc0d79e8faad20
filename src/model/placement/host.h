/* A host: a node as one plan sees it, with what the plan has placed there so far. */
#pragma once
#include "model/placement/fleet.h"

/* A count of the job's allocations on a node, and of those that are the current group's. */
typedef struct {
    int of_job, of_group;
} Tally;

/* What an allocation takes of its node. */
typedef struct {
    int64_t cpu, memory_mb;
    const int *ports;
    int port_count;
} Usage;

typedef struct {
    const FleetNode *node;
    int number;     /* in the fleet */
    bool is_silent; /* it keeps what it has, but gets nothing new */

    int64_t free_cpu, free_memory;
    int free_dynamic_ports;
    GHashTable *port_changes; /* a port to the holders that the plan adds; NULL for none */

    Tally present; /* those that have not finished */
    Tally staying; /* those of them that are not to stop or move */
} Host;

Host host_of_node(const Fleet *fleet, int number);
void host_clear(Host *host);

/* Takes (+1) or gives back (-1) what an allocation uses. */
void host_charge(Host *host, const Usage *usage, int sign);

bool host_holds_port(const Host *host, int port);

void tally_add(Tally *tally, int change);
