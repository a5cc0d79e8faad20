#include "ingest/mirror/tables.h"

#include <string.h>

#define NO_ID "prefix=00000000-0000-0000-0000-000000000000&"
#define NO_NAME "allocd-asks-for-the-index"

// clang-format off
const Table tables[TABLE_COUNT] = {
    [TABLE_NAMESPACES] = {TOPIC_NAMESPACES, NULL, "/v1/namespaces?prefix=" NO_NAME "&",
        "/v1/namespaces?", "/v1/namespace/", {CAP_READ_JOB}, "read-job"},
    [TABLE_ALLOCS] = {TOPIC_ALLOCS, "Allocation", "/v1/allocations?" NO_ID,
        "/v1/allocations?task_states=false&", "/v1/allocation/", {CAP_READ_JOB}, "read-job"},
    [TABLE_SERVICES] = {TOPIC_SERVICES, "Service", "/v1/service/" NO_NAME "?",
        "/v1/services?", NULL, {CAP_READ_JOB}, "read-job"},
    [TABLE_EVALS] = {TOPIC_EVALS, "Evaluation", "/v1/evaluations?" NO_ID,
        "/v1/evaluations?", "/v1/evaluation/", {CAP_READ_JOB}, "read-job"},
    [TABLE_DEPLOYMENTS] = {TOPIC_DEPLOYMENTS, "Deployment", "/v1/deployments?" NO_ID,
        "/v1/deployments?", "/v1/deployment/", {CAP_READ_JOB}, "read-job"},
    [TABLE_JOBS] = {TOPIC_JOBS, "Job", "/v1/jobs?prefix=" NO_NAME "&",
        "/v1/jobs?meta=true&", "/v1/job/", {CAP_READ_JOB, CAP_LIST_JOBS}, "list-jobs and read-job"},
    [TABLE_NODES] = {TOPIC_NODES, "Node", "/v1/nodes?" NO_ID,
        "/v1/nodes?resources=true&os=true&", "/v1/node/", {0}, "node read"},
};
// clang-format on

TableId table_of_event_topic(const char *topic)
{
    TableId id = 0;
    while (id < TABLE_COUNT && g_strcmp0(tables[id].event_topic, topic) != 0)
        id++;
    return id;
}

char *record_key(const char *namespace, const char *id)
{
    return g_strconcat(namespace, "/", id, NULL);
}

char *record_key_namespace(const char *key)
{
    return g_strndup(key, strcspn(key, "/"));
}

const char *record_key_id(const char *key)
{
    return strchr(key, '/') + 1;
}
