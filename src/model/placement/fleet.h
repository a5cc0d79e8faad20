/* The nodes, as one task group sees them: which may run it, which have room, and why not. */
#pragma once
#include "model/placement/input.h"

/* A count of the job's allocations on a node, and of those that are the current group's. */
typedef struct {
    int of_job, of_group;
} Tally;

/* A node, and what is taken of it. */
typedef struct {
    const Json *node;
    const char *id;
    int64_t free_cpu, free_memory;
    GHashTable *ports; /* a port to how many allocations hold it */

    /* For the current group. */
    char *unsuitable; /* the constraint that it fails, "" if it is in another datacenter or pool, or
                         NULL */
    Tally present;    /* those that have not finished */
    Tally staying;    /* those of them that are not to stop or move */
} Host;

typedef struct Fleet Fleet;

/* Borrows the input. */
Fleet *fleet_new(const PlacementInput *input);
void fleet_free(Fleet *fleet);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Fleet, fleet_free)

/* Makes a group the current one. */
void fleet_turn_to(Fleet *fleet, const Json *group);

/* The node whose room an allocation takes; NULL once it has finished. */
Host *fleet_host_of(const Fleet *fleet, const Json *alloc);

/* Whether the host runs more of the job's allocations than distinct_hosts allows. */
bool fleet_is_crowded(const Fleet *fleet, const Host *host);

/* Of Host. */
GPtrArray *fleet_hosts(const Fleet *fleet);

/* NULL if that node is not ready. */
Host *fleet_host(const Fleet *fleet, const char *node_id);

/* Takes (+1) or gives back (-1) what an allocation uses. */
void host_charge(Host *host, const Usage *usage, int sign);

void tally_add(Tally *tally, int change);
bool alloc_is_staying(const Json *alloc);

typedef struct {
    const Host *only; /* may be NULL, as may the others */
    const Host *preferred;
    const Host *avoided;
} HostPreference;

/* The best host with room for one more of the group, or NULL. `metrics` gets Nomad's AllocMetric.
 */
Host *fleet_choose(const Fleet *fleet, HostPreference preference, Json **metrics);

/* A dynamic port that is free on the host, and not one of the group's static ones. */
int fleet_pick_port(const Fleet *fleet, const Host *host, const Json *picked, GRand *chance);

/* The sum of a member of a group's tasks' Resources, such as "CPU". */
int64_t group_needs(const Json *group, const char *resource);

/* A group's one network; NULL if it has none. */
Json *group_network(const Json *group);
