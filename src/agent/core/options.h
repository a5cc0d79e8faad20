/* An agent's settings. The strings outlive the agent. */
#pragma once
#include "http/client.h"

typedef struct {
    const char *directory;
    const char *server; /* nginx's address */
    const char *token;  /* for the first registration; may be NULL */
    TlsOptions tls;

    const char *name; /* NULL for the host's */
    const char *datacenter, *node_pool, *node_class;
    const char *meta;    /* key=value,key=value; may be NULL */
    const char *address; /* where tasks' ports are */
    int64_t cpu, memory; /* MHz and MB; 0 for what the machine has */
    int min_dynamic_port, max_dynamic_port;

    int port;                      /* that it listens on, at `address`; 0 for any */
    const char *certificate, *key; /* files; NULL for plain HTTP */
    bool allows_plain_http;        /* at an address that is not loopback */

    const char *vault;    /* cluster=address,...; may be NULL */
    const char *vault_ca; /* NULL for the system's */
    const char *vault_auth_path;

    int gc_max_allocs, gc_disk_percent;
} AgentOptions;
