/* The nodes, as a worker keeps them between plans: what each one is, and how much room it has. */
#pragma once
#include "base/json/tree.h"

/* Both are interned GRefStrings, so equal texts are equal pointers, and are stored once. */
typedef struct {
    char *name, *value;
} NodeProperty;

typedef struct {
    char *id;
    int64_t index; /* the ModifyIndex of its record */
    bool is_ready;

    char *name, *datacenter, *pool, *address; /* interned; NULL until it is described */
    GArray *properties;                       /* of NodeProperty */
    int least_port, most_port;                /* its dynamic ports */

    int64_t free_cpu, free_memory;
    GArray *ports;          /* of int, in order: each once for every allocation that holds it */
    int dynamic_ports_held; /* how many of its dynamic ports are among them */
} FleetNode;

typedef struct Fleet Fleet;

Fleet *fleet_new(void);
void fleet_free(Fleet *fleet);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Fleet, fleet_free)

/* Nodes are numbered from 0 in the order in which they were added, and are never removed. */
int fleet_size(const Fleet *fleet);
FleetNode *fleet_node(const Fleet *fleet, int number);

/* The number of the node with this id. One that is not known is added, as not ready. */
int fleet_number(Fleet *fleet, const char *id);

/* From Nomad's record of the node. Call fleet_node_set_room afterwards. */
void fleet_node_describe(FleetNode *node, const Json *record);

/* Takes `ports`, of int, in any order. */
void fleet_node_set_room(FleetNode *node, int64_t free_cpu, int64_t free_memory, GArray *ports);

/* As node_property. `name` must be interned, and so is the result. */
const char *fleet_node_property(const FleetNode *node, const char *name);

/* How many allocations hold the port. */
int fleet_node_holders(const FleetNode *node, int port);

bool fleet_node_is_dynamic(const FleetNode *node, int port);
