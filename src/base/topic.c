#include "base/topic.h"

#include <string.h>

G_STATIC_ASSERT(TOPIC_COUNT <= 8 * sizeof(TopicSet));

static const struct {
    const char *name;
    Topic table;
    bool has_key;
} topics[TOPIC_COUNT] = {
    [TOPIC_ALL] = {"*", TOPIC_ALL},

    [TOPIC_ALLOCS] = {"allocs", TOPIC_ALLOCS},
    [TOPIC_ALLOC] = {"alloc", TOPIC_ALLOCS, true},
    [TOPIC_ALLOCS_IN_NAMESPACE] = {"allocs/namespace", TOPIC_ALLOCS, true},
    [TOPIC_ALLOCS_OF_JOB] = {"allocs/job", TOPIC_ALLOCS, true},
    [TOPIC_ALLOCS_ON_NODE] = {"allocs/node", TOPIC_ALLOCS, true},
    [TOPIC_ALLOCS_ASSIGNED] = {"allocs/assigned", TOPIC_ALLOCS, true},
    [TOPIC_COLLECTED_ALLOCS] = {"collected", TOPIC_ALLOCS},

    [TOPIC_DEPLOYMENTS] = {"deployments", TOPIC_DEPLOYMENTS},
    [TOPIC_DEPLOYMENT] = {"deployment", TOPIC_DEPLOYMENTS, true},
    [TOPIC_DEPLOYMENTS_IN_NAMESPACE] = {"deployments/namespace", TOPIC_DEPLOYMENTS, true},
    [TOPIC_DEPLOYMENTS_OF_JOB] = {"deployments/job", TOPIC_DEPLOYMENTS, true},

    [TOPIC_EVALS] = {"evals", TOPIC_EVALS},
    [TOPIC_EVAL] = {"eval", TOPIC_EVALS, true},
    [TOPIC_EVALS_IN_NAMESPACE] = {"evals/namespace", TOPIC_EVALS, true},
    [TOPIC_EVALS_OF_JOB] = {"evals/job", TOPIC_EVALS, true},
    [TOPIC_EVALS_WITH_STATUS] = {"evals/status", TOPIC_EVALS, true},

    [TOPIC_JOBS] = {"jobs", TOPIC_JOBS},
    [TOPIC_JOB] = {"job", TOPIC_JOBS, true},
    [TOPIC_JOBS_IN_NAMESPACE] = {"jobs/namespace", TOPIC_JOBS, true},

    [TOPIC_NAMESPACES] = {"namespaces", TOPIC_NAMESPACES},
    [TOPIC_NAMESPACE] = {"namespace", TOPIC_NAMESPACES, true},
    [TOPIC_DELETED_NAMESPACES] = {"namespaces/deleted", TOPIC_NAMESPACES},

    [TOPIC_NODES] = {"nodes", TOPIC_NODES},
    [TOPIC_NODE] = {"node", TOPIC_NODES, true},

    [TOPIC_ROOM] = {"room", TOPIC_ROOM},
    [TOPIC_HISTORY] = {"history", TOPIC_HISTORY},

    [TOPIC_POLICIES] = {"policies", TOPIC_POLICIES},
    [TOPIC_POLICY] = {"policy", TOPIC_POLICIES, true},

    [TOPIC_SERVICES] = {"services", TOPIC_SERVICES},
    [TOPIC_SERVICES_OF_ALLOC] = {"services/alloc", TOPIC_SERVICES, true},
    [TOPIC_SERVICES_NAMED] = {"services/name", TOPIC_SERVICES, true},

    [TOPIC_SIGNING_KEYS] = {"signing_keys", TOPIC_SIGNING_KEYS},
    [TOPIC_SIGNING_KEY] = {"signing_key", TOPIC_SIGNING_KEYS, true},

    [TOPIC_TOKENS] = {"tokens", TOPIC_TOKENS},
    [TOPIC_TOKEN] = {"token", TOPIC_TOKENS, true},

    [TOPIC_VARIABLES] = {"variables", TOPIC_VARIABLES},
    [TOPIC_VARIABLE] = {"variable", TOPIC_VARIABLES, true},
    [TOPIC_VARIABLES_IN_NAMESPACE] = {"variables/namespace", TOPIC_VARIABLES, true},

    [TOPIC_EVENTS] = {"events", TOPIC_EVENTS},
    [TOPIC_MIRROR] = {"mirror", TOPIC_MIRROR},
};

const char *topic_name(Topic topic)
{
    g_assert(topic < TOPIC_COUNT && topics[topic].name);
    return topics[topic].name;
}

bool topic_has_key(Topic topic)
{
    return topics[topic].has_key;
}

Topic topic_table(Topic topic)
{
    return topics[topic].table;
}

char *topic_format(Topic topic, const char *key)
{
    g_assert(topic_has_key(topic) == (key != NULL));
    return g_strjoin("/", topic_name(topic), key, NULL);
}

/* What follows the topic's name at the start of the text, or NULL. */
static const char *after_name(const char *text, Topic topic)
{
    const size_t length = strlen(topics[topic].name);
    return strncmp(text, topics[topic].name, length) == 0 ? text + length : NULL;
}

Topic topic_parse(const char *name)
{
    for (Topic topic = TOPIC_ALL; topic < TOPIC_COUNT; topic++) {
        const char *rest = after_name(name, topic);
        if (rest && *rest == (topics[topic].has_key ? '/' : '\0'))
            return topic;
    }
    return TOPIC_NONE;
}

Topic topic_parse_wildcard(const char *name)
{
    for (Topic topic = TOPIC_ALL; g_str_has_suffix(name, "/*") && topic < TOPIC_COUNT; topic++)
        if (topics[topic].table == topic && !g_strcmp0(after_name(name, topic), "/*"))
            return topic;
    return TOPIC_NONE;
}
