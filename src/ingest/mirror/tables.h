/* The tables of Nomad's that a mirror copies, and where its API has each. */
#pragma once
#include "base/topic.h"
#include "model/acl/capability.h"

typedef enum {
    TABLE_NAMESPACES,
    TABLE_ALLOCS,
    TABLE_SERVICES,
    TABLE_EVALS,
    TABLE_DEPLOYMENTS,
    TABLE_JOBS,
    TABLE_NODES,
    TABLE_COUNT,
} TableId;

typedef struct {
    Topic topic;             /* its name is the table's name in the database */
    const char *event_topic; /* NULL if Nomad has no events for it */
    const char *probe;       /* a list that matches nothing, and still has the table's index */
    const char *list;        /* these two end where a parameter may follow */
    const char *get;         /* ends where an id follows; NULL if there is no such route */
    Capabilities needs[2];   /* in a namespace; none for nodes, which need their own scope */
    const char *right;       /* those, as a policy has them */
} Table;

extern const Table tables[TABLE_COUNT];

/* TABLE_COUNT for a topic of no table here. */
TableId table_of_event_topic(const char *topic);

/* A record is named "<namespace>/<id>". A node's namespace is empty. The caller frees the results.
 */
char *record_key(const char *namespace, const char *id);
char *record_key_namespace(const char *key);
const char *record_key_id(const char *key);
