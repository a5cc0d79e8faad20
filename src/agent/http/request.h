/* One request at the agent, whose grant has been checked. It is served on a thread of its own. */
#pragma once
#include "agent/alloc/alloc_set.h"
#include "agent/uplink/uplink.h"
#include "http/request.h"
#include "model/identity/node_grant.h"

typedef struct AgentRequest AgentRequest;

typedef enum {
    FLOW_MORE,   /* there may be more at once */
    FLOW_IDLE,   /* there is nothing for now */
    FLOW_END,    /* the body is complete */
    FLOW_BROKEN, /* the body is cut short */
} Flow;

/* A response body that is produced only as fast as the client reads it. */
typedef struct {
    Flow (*next)(void *state, GString *out); /* appends what there is, without waiting */
    GDestroyNotify free;
    void *state;
    bool has_heartbeat; /* while idle, {} is sent every second */
} Stream;

struct AgentRequest {
    Agent *agent;
    AllocSet *allocations; /* for the loop only */
    Request *http;
    Grant *grant;
    Uplink *uplink;
    int64_t checked_at, confirmed_at;

    /* A handler sets `body` or `stream`, or neither for an empty reply. */
    const char *content_type;
    GString *body;
    Stream stream;
};

/* Takes the request and the grant. */
AgentRequest *agent_request_new(Agent *agent, AllocSet *allocations, Request *http, Grant *grant);
void agent_request_free(AgentRequest *request);

typedef bool (*AgentHandler)(AgentRequest *request, GError **error);

void agent_request_reply_json(AgentRequest *request, Json *json);

/* Runs a step on the loop, with the grant's allocation; ERR_NOT_FOUND if it is not here. The step
 * must hand back copies. */
typedef bool (*LoopStep)(Allocation *allocation, void *data, GError **error);
G_GNUC_WARN_UNUSED_RESULT
bool agent_request_on_loop(const AgentRequest *request, LoopStep step, void *data, GError **error);

/* The allocation's directory, or -1. If `task` is not NULL, that task must have started. */
G_GNUC_WARN_UNUSED_RESULT Fd agent_request_open_directory(const AgentRequest *request,
                                                          const char *task, GError **error);

/* For a long request to call often: every few seconds it asks the server whether the caller is
 * still allowed. False if not, if the server has long been silent, or if the agent is stopping. */
G_GNUC_WARN_UNUSED_RESULT bool agent_request_recheck(AgentRequest *request, GError **error);

/* Asks the server about the token in an exec's first frame. If the token is refused, the error is
 * the reason to close with, and `close_code` is set. */
G_GNUC_WARN_UNUSED_RESULT
bool agent_request_present_token(AgentRequest *request, const char *token, int *close_code,
                                 GError **error);

/* Tells the server the outcome, if it is audited. Only the first call counts. */
void agent_request_audit(AgentRequest *request, const char *outcome);
