/* The topics: what a read can watch, and what a write logs that it has touched. A topic is a whole
 * table, or a part of one that a key selects. SQL has the same table in state.topics
 * (sql/core/topics.sql), and tests/unit/db/test_topics.c holds the two against each other. */
#pragma once
#include <glib.h>
#include <stdbool.h>

typedef enum {
    TOPIC_NONE,
    TOPIC_ALL, /* anything may have changed */

    TOPIC_ALLOCS,
    TOPIC_ALLOC,
    TOPIC_ALLOCS_IN_NAMESPACE,
    TOPIC_ALLOCS_OF_JOB,
    TOPIC_ALLOCS_ON_NODE,
    TOPIC_ALLOCS_ASSIGNED, /* to a node: only what the server changes or removes */
    TOPIC_COLLECTED_ALLOCS,

    TOPIC_DEPLOYMENTS,
    TOPIC_DEPLOYMENT,
    TOPIC_DEPLOYMENTS_IN_NAMESPACE,
    TOPIC_DEPLOYMENTS_OF_JOB,

    TOPIC_EVALS,
    TOPIC_EVAL,
    TOPIC_EVALS_IN_NAMESPACE,
    TOPIC_EVALS_OF_JOB,
    TOPIC_EVALS_WITH_STATUS,

    TOPIC_JOBS,
    TOPIC_JOB,
    TOPIC_JOBS_IN_NAMESPACE,

    TOPIC_NAMESPACES,
    TOPIC_NAMESPACE,
    TOPIC_DELETED_NAMESPACES,

    TOPIC_NODES,
    TOPIC_NODE,

    TOPIC_ROOM,    /* a waiting job may be worth planning */
    TOPIC_HISTORY, /* states of history were pruned or archived */

    TOPIC_POLICIES,
    TOPIC_POLICY,

    TOPIC_SERVICES,
    TOPIC_SERVICES_OF_ALLOC,
    TOPIC_SERVICES_NAMED,

    TOPIC_SIGNING_KEYS,
    TOPIC_SIGNING_KEY,

    TOPIC_TOKENS,
    TOPIC_TOKEN,

    TOPIC_VARIABLES,
    TOPIC_VARIABLE, /* its key is "<namespace>/<path>" */
    TOPIC_VARIABLES_IN_NAMESPACE,

    TOPIC_EVENTS, /* a mirror has stored some of Nomad's */
    TOPIC_MIRROR, /* a mirror has begun, ended or moved, or another process runs it */

    TOPIC_COUNT
} Topic;

/* A set of topics, with a bit for each. */
typedef guint64 TopicSet;
#define TOPIC_BIT(topic) ((TopicSet)1 << (topic))

/* The name in the log of changes, without a key: "allocs", "allocs/job". A constant. */
const char *topic_name(Topic topic);

bool topic_has_key(Topic topic);

/* The topic of the whole table that `topic` is a part of. Every write that logs `topic` logs it. */
Topic topic_table(Topic topic);

/* The full name in the log of changes: "allocs/job/web". `key` must be NULL exactly if the topic
 * has none. The caller frees it. */
char *topic_format(Topic topic, const char *key);

/* Undoes topic_format, less the key. TOPIC_NONE for a name that is no topic's. */
Topic topic_parse(const char *name);

/* The table whose wildcard this is, such as "allocs/" and a star, or else TOPIC_NONE. A write that
 * touches too many of a table's topics logs its wildcard, which stands for them all. */
Topic topic_parse_wildcard(const char *name);
