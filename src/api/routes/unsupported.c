#include "api/routes/unsupported.h"

#include "base/text.h"
#include "http/uri.h"

typedef struct {
    const char *pattern; /* see uri_match */
    const char *feature;
    Method methods; /* 0 for all; otherwise allocd may serve the others */
} Gap;

#define OF_JOB "/v1/job/{id...}/"
#define OF_NODE "/v1/node/{id}/"
#define AND_BELOW "{rest...}"

/* The first that matches counts. */
static const Gap gaps[] = {
    {OF_JOB "action", "job actions"},
    {OF_JOB "actions", "job actions"},
    {OF_JOB "evaluate", "forcing a job's evaluation"},
    {OF_JOB "periodic/force", "periodic jobs"},
    {OF_JOB "plan", "planning a job"},
    {OF_JOB "revert", "job versions"},
    {OF_JOB "scale", "scaling"},
    {OF_JOB "services", "listing services by job"},
    {OF_JOB "stable", "job versions"},
    {OF_JOB "tag", "job versions"},
    {OF_JOB "versions", "job versions"},
    {"/v1/jobs/parse", "parsing job files on the server"},
    {"/v1/jobs/statuses", "the web UI's list of jobs"},
    {"/v1/deployment" AND_BELOW, "deployments"},
    {"/v1/scaling/" AND_BELOW, "scaling"},
    {"/v1/recommendation" AND_BELOW, "recommendations"},
    {"/v1/evaluations", "deleting evaluations", HTTP_DELETE},
    {"/v1/evaluations/count", "counting evaluations"},
    {"/v1/service/" AND_BELOW, "deleting a service's registration", HTTP_DELETE},
    {"/v1/search/fuzzy", "fuzzy search"},
    {"/v1/system/reconcile/summaries", "reconciling summaries, which it computes at each read"},

    {"/v1/node/pool" AND_BELOW, "managing node pools"},
    {OF_NODE "drain", "draining nodes"},
    {OF_NODE "eligibility", "changing a node's eligibility"},
    {OF_NODE "evaluate", "forcing a node's evaluation"},
    {OF_NODE "purge", "purging a node"},
    {"/v1/client/allocation/{id}/pause", "pausing tasks"},
    {"/v1/client/identity" AND_BELOW, "node identities"},
    {"/v1/client/metadata", "dynamic node metadata"},
    {"/v1/volume" AND_BELOW, "volumes"},
    {"/v1/plugin" AND_BELOW, "CSI plugins"},

    {"/v1/acl/auth-method" AND_BELOW, "auth methods"},
    {"/v1/acl/binding-rule" AND_BELOW, "binding rules"},
    {"/v1/acl/identity/" AND_BELOW, "node introduction tokens"},
    {"/v1/acl/login", "auth methods"},
    {"/v1/acl/oidc/" AND_BELOW, "auth methods"},
    {"/v1/acl/role" AND_BELOW, "ACL roles"},
    {"/v1/acl/token/onetime" AND_BELOW, "one-time tokens"},
    {"/v1/quota" AND_BELOW, "quotas"},
    {"/v1/sentinel/" AND_BELOW, "Sentinel policies"},

    {"/v1/agent/force-leave", "server membership"},
    {"/v1/agent/host", "describing a Nomad agent"},
    {"/v1/agent/join", "server membership"},
    {"/v1/agent/keyring/" AND_BELOW, "gossip keys"},
    {"/v1/agent/members", "server membership"},
    {"/v1/agent/monitor" AND_BELOW, "streaming an agent's own log"},
    {"/v1/agent/pprof/" AND_BELOW, "profiling"},
    {"/v1/agent/schedulers" AND_BELOW, "the scheduler's configuration"},
    {"/v1/agent/self", "describing a Nomad agent"},
    {"/v1/agent/servers", "a client's list of servers"},
    {"/v1/operator/autopilot/" AND_BELOW, "Autopilot"},
    {"/v1/operator/license", "licenses"},
    {"/v1/operator/raft/" AND_BELOW, "Raft"},
    {"/v1/operator/scheduler/" AND_BELOW, "the scheduler's configuration"},
    {"/v1/operator/snapshot", "Raft snapshots"},
    {"/v1/operator/upgrade-check/" AND_BELOW, "upgrade checks"},
    {"/v1/operator/utilization", "utilization reports"},
    {"/v1/regions", "listing regions"},
    {"/v1/status/peers", "Raft"},
    {"/ui", "the web UI"},
    {"/ui/" AND_BELOW, "the web UI"},
};

bool unsupported_check(const Request *request, GError **error)
{
    for (const Gap *gap = gaps; gap < gaps + G_N_ELEMENTS(gaps); gap++)
        if ((!gap->methods || gap->methods & request->method) &&
            uri_match(request->path, gap->pattern, NULL))
            return fail(error, ERR_INVALID, "allocd does not support %s", gap->feature);
    return true;
}

bool unsupported_path(const Request *request, GError **error)
{
    if (g_str_has_prefix(request->path, "/v1/allocation/") ||
        g_str_has_prefix(request->path, "/v1/client/allocation/"))
        return fail(error, ERR_NOT_FOUND, "resource not found");
    g_autofree char *excerpt = text_excerpt(request->path);
    return fail(error, ERR_NOT_FOUND, "allocd does not support the path %s", excerpt);
}
