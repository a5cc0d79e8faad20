#include "model/acl/policy_blocks.h"

#include <glib.h>

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define TERMS(...) ((const Term[]){__VA_ARGS__, {0}})

#define NAMESPACE_READ                                                                             \
    "list-jobs", "parse-job", "read-job", "csi-list-volume", "csi-read-volume",                    \
        "read-job-scaling", "list-scaling-policies", "read-scaling-policy", "host-volume-read"

static const Term namespace_dispositions[] = {
    {"read", 0, WORDS(NAMESPACE_READ)},
    {"write", 0,
     WORDS(NAMESPACE_READ, "scale-job", "submit-job", "dispatch-job", "read-logs", "read-fs",
           "alloc-exec", "alloc-lifecycle", "csi-mount-volume", "csi-write-volume",
           "submit-recommendation", "host-volume-create")},
    {"scale", 0,
     WORDS("list-scaling-policies", "read-scaling-policy", "read-job-scaling", "scale-job",
           "read-job", "submit-recommendation")},
    {"deny", 0, WORDS("deny")},
    {0},
};

static const Term namespace_capabilities[] = {
    {"deny", GRANT_DENY},
    {"list-jobs", CAP_LIST_JOBS},
    {"read-job", CAP_READ_JOB},
    {"submit-job", CAP_SUBMIT_JOB},
    {"dispatch-job", CAP_DISPATCH_JOB},
    {"read-logs", CAP_READ_LOGS},
    {"read-fs", CAP_READ_FS},
    {"alloc-exec", CAP_ALLOC_EXEC},
    {"alloc-node-exec", CAP_ALLOC_NODE_EXEC},
    {"alloc-lifecycle", CAP_ALLOC_LIFECYCLE},
    {"gc-allocation", CAP_GC_ALLOCATION},
    {"parse-job"},
    {"sentinel-override"},
    {"csi-register-plugin"},
    {"csi-write-volume"},
    {"csi-read-volume"},
    {"csi-list-volume"},
    {"csi-mount-volume"},
    {"list-scaling-policies"},
    {"read-scaling-policy"},
    {"read-job-scaling"},
    {"scale-job"},
    {"submit-recommendation"},
    {"register-job"},
    {"revert-job"},
    {"deregister-job"},
    {"purge-job"},
    {"evaluate-job"},
    {"plan-job"},
    {"tag-job-version"},
    {"stable-job"},
    {"fail-deployment"},
    {"pause-deployment"},
    {"promote-deployment"},
    {"unblock-deployment"},
    {"cancel-deployment"},
    {"set-alloc-health-deployment"},
    {"pause-allocation"},
    {"force-periodic-job"},
    {"delete-service-registration"},
    {"host-volume-read"},
    {"host-volume-delete"},
    {"host-volume-create", 0, WORDS("host-volume-read")},
    {"host-volume-register", 0, WORDS("host-volume-create", "host-volume-read")},
    {"host-volume-write", 0,
     WORDS("host-volume-register", "host-volume-create", "host-volume-delete", "host-volume-read")},
    {0},
};

static const Term path_capabilities[] = {
    {"list", 1 << VARIABLE_LIST},   {"read", 1 << VARIABLE_READ},
    {"write", 1 << VARIABLE_WRITE}, {"destroy", 1 << VARIABLE_DESTROY},
    {"deny", GRANT_DENY},           {0},
};

enum { READS = 1 << LEVEL_READ, WRITES = READS | 1 << LEVEL_WRITE };

/* Nomad takes "scale" in most blocks, where it means nothing. */
static const Term levels[] = {
    {"read", READS}, {"write", WRITES}, {"scale"}, {"deny", GRANT_DENY}, {0},
};

static const Term operator_dispositions[] = {
    {"read", READS, WORDS("license-read", "keyring-read")},
    {"write", WRITES,
     WORDS("snapshot-save", "license-read", "keyring-rotate", "keyring-read", "keyring-delete")},
    {"scale"},
    {"deny", GRANT_DENY, WORDS("deny")},
    {0},
};

static const Term operator_capabilities[] = {
    {"snapshot-save"},
    {"license-read"},
    {"keyring-rotate", 1U << LEVEL_KEYRING_ROTATE},
    {"keyring-read", 1U << LEVEL_KEYRING_READ},
    {"keyring-delete", 1U << LEVEL_KEYRING_DELETE},
    {"deny", GRANT_NO_CAPABILITY},
    {0},
};

static const Term host_volume_dispositions[] = {
    {"read", 0, WORDS("mount-readonly")},
    {"write", 0, WORDS("mount-readonly", "mount-readwrite")},
    {"scale"},
    {"deny", 0, WORDS("deny")},
    {0},
};

static const Term node_pool_dispositions[] = {
    {"read", 0, WORDS("read")},
    {"write", 0, WORDS("delete", "read", "write")},
    {"scale"},
    {"deny", 0, WORDS("deny")},
    {0},
};

static const Term sentinel_dispositions[] = {
    {"read", 0, WORDS("sentinel-read")},
    {"write", 0, WORDS("sentinel-read", "sentinel-submit", "sentinel-delete")},
    {"scale"},
    {"deny", 0, WORDS("deny")},
    {0},
};

const Block BLOCKS[] = {
    [BLOCK_NAMESPACE] = {"namespace", "Namespaces", "-*", namespace_dispositions,
                         namespace_capabilities},
    [BLOCK_NODE] = {"node", "Node", NULL, levels},
    [BLOCK_AGENT] = {"agent", "Agent", NULL, levels},
    [BLOCK_OPERATOR] = {"operator", "Operator", NULL, operator_dispositions, operator_capabilities},
    [BLOCK_HOST_VOLUME] = {"host_volume", "HostVolumes", "-*", host_volume_dispositions,
                           TERMS({"mount-readonly"}, {"mount-readwrite"}, {"deny"})},
    [BLOCK_NODE_POOL] = {"node_pool", "NodePools", "-_*", node_pool_dispositions,
                         TERMS({"read"}, {"write"}, {"delete"}, {"deny"})},
    [BLOCK_PLUGIN] = {"plugin", "Plugin", NULL, TERMS({"list"}, {"read"}, {"write"}, {"deny"})},
    [BLOCK_QUOTA] = {"quota", "Quota", NULL, levels},
    [BLOCK_SENTINEL] = {"sentinel", "Sentinel", NULL, sentinel_dispositions,
                        TERMS({"sentinel-read"}, {"sentinel-submit"}, {"sentinel-delete"},
                              {"deny"})},
    [BLOCK_PATH] = {"path", "Paths", NULL, NULL, path_capabilities},
};

const Term *term_find(const Term *terms, const char *name)
{
    for (; terms->name; terms++)
        if (g_str_equal(terms->name, name))
            return terms;
    return NULL;
}
