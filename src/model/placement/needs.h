/* What one allocation of a group needs of a node, and whether a host has it. */
#pragma once
#include "model/placement/host.h"

typedef struct {
    int number;
    bool is_shared;  /* it ignores collisions */
    char *collision; /* Nomad's words for a node where it is taken */
} StaticPort;

typedef struct {
    int64_t cpu, memory_mb;
    GArray *static_ports; /* of StaticPort */
    int dynamic_ports;
    bool distinct_in_job, distinct_in_group;
} Needs;

Needs needs_of_group(const Json *job, const Json *group);
void needs_clear(Needs *needs);

/* Whether distinct_hosts keeps one more off the host. */
bool needs_other_host(const Needs *needs, const Host *host);

/* Nomad's name for what the host lacks, which lives as long as `needs`. NULL if it has room. */
const char *needs_unmet(const Needs *needs, const Host *host);

/* Appends the static ports to `ports`, of int, and then free dynamic ones. The host has room. */
void needs_pick_ports(const Needs *needs, const Host *host, GRand *chance, GArray *ports);

/* The sum of a member of a group's tasks' Resources, such as "CPU". */
int64_t group_needs(const Json *group, const char *resource);

/* A group's one network; NULL if it has none. */
Json *group_network(const Json *group);
