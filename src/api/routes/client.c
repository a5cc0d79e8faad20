/* The routes that an agent answers. A worker checks the request and the caller, and relays it. */
#include "api/auth/audit.h"
#include "api/body.h"
#include "api/proxy/to_agent.h"
#include "base/id.h"
#include "base/os/signals.h"
#include "base/text.h"
#include "model/schema/shapes.h"
#include "model/task/exec_frame.h"

#include <string.h>

enum { MAX_TASK_NAME = 256 };

static bool relay_to_owner(Call *call, const Grant *particulars, GError **error)
{
    g_auto(Target) target = {0};
    return target_find(call, call->subject, NULL, &target, error) &&
           relay(call, &target, particulars, error);
}

static bool relay_plainly(Call *call, GError **error)
{
    return relay_to_owner(call, &(Grant){0}, error);
}

static bool relay_to_node(Call *call, GError **error)
{
    const char *node_id = request_text(call->request, "node_id", NULL);
    if (node_id && !id_parse(node_id, &(Id){0}, error))
        return fail_within(error, "node lookup failed");
    g_auto(Target) target = {0};
    return target_find(call, NULL, node_id, &target, error) &&
           relay(call, &target, &(Grant){0}, error);
}

static bool refuse_node_gc(Call *call, G_GNUC_UNUSED GError **error)
{
    Id id;
    if (id_parse(request_text(call->request, "node_id", ""), &id, NULL))
        audit_note(&call->audit.node_id, id.text);
    return false;
}

static bool relay_with_options(Call *call, Json *body, const char *task, GError **error)
{
    if (*js_string(body, "AllocID") &&
        g_ascii_strcasecmp(js_string(body, "AllocID"), call->subject) != 0)
        return fail(error, ERR_INVALID, "AllocID does not match request path");
    if (strlen(task) > MAX_TASK_NAME)
        return fail(error, ERR_NOT_FOUND, "Task not found");

    const Grant grant = {.options = {task, js_string(body, "Signal"), js_bool(body, "AllTasks")}};
    return relay_to_owner(call, &grant, error);
}

/* The note_ functions put what was asked for in the audit entry. They also run for a refused
 * caller, so they peek at the body and never parse the whole of it. */
static void note_task(Call *call, const char *member)
{
    g_autoptr(Json) task = request_peek(call->request, NULL, member);
    audit_note(&call->audit.task, js_as_string(task) ? js_as_string(task) : "");
}

static bool note_restart(Call *call, G_GNUC_UNUSED GError **error)
{
    g_autoptr(Json) all = request_peek(call->request, NULL, "AllTasks");
    note_task(call, "TaskName");
    audit_note(&call->audit.detail, json_object_get_boolean(all) ? "all tasks" : NULL);
    return false;
}

static bool note_signal(Call *call, G_GNUC_UNUSED GError **error)
{
    g_autoptr(Json) signal = request_peek(call->request, NULL, "Signal");
    g_autofree char *name = text_bare_excerpt(js_as_string(signal) ? js_as_string(signal) : "");
    note_task(call, "Task");
    audit_note(&call->audit.detail, name);
    return false;
}

static bool restart(Call *call, GError **error)
{
    note_restart(call, NULL);
    g_autoptr(Json) body = call->request->body ? body_parse(call, &restart_request_shape, error)
                                               : json_object_new_object();
    if (js_bool(body, "AllTasks") && *js_string(body, "TaskName"))
        return fail(error, ERR_INVALID, "task name cannot be set when restarting all tasks");
    return body && relay_with_options(call, body, js_string(body, "TaskName"), error);
}

static bool send_signal(Call *call, GError **error)
{
    note_signal(call, NULL);
    g_autoptr(Json) body = body_parse(call, &signal_request_shape, error);
    g_autofree char *excerpt = text_excerpt(js_string(body, "Signal"));
    if (body && !signal_number(js_string(body, "Signal")))
        return fail(error, ERR_INVALID, "unknown signal %s", excerpt);
    return body && relay_with_options(call, body, js_string(body, "Task"), error);
}

static void note_exec(Call *call)
{
    audit_note(&call->audit.task, request_param(call->request, "task"));
    audit_note(&call->audit.detail, request_param(call->request, "command"));
}

static bool check_exec(const Call *call, bool *awaits_token, GError **error)
{
    const Request *request = call->request;
    if (!request_bool(request, "tty", &(bool){0}, error))
        return fail_within(error, "tty value is not a boolean");
    if (!request_bool(request, "ws_handshake", awaits_token, error))
        return fail_within(error, "ws_handshake value is not a boolean");
    if (!request->wants_websocket)
        return fail(error, ERR_INVALID, "exec needs a WebSocket upgrade");
    return request_is_same_origin(request) || fail(error, ERR_DENIED, "request origin not allowed");
}

static bool exec(Call *call, GError **error)
{
    bool awaits_token = false;
    note_exec(call);
    g_autoptr(Json) command = exec_command_parse(request_param(call->request, "command"), error);
    if (!command || !check_exec(call, &awaits_token, error))
        return false;
    return relay_to_owner(call, &(Grant){.awaits_token = awaits_token}, error);
}

/* A browser cannot read the status of a failed upgrade, so the refusal comes as a close frame. */
static bool refuse_exec(Call *call, GError **error)
{
    bool awaits_token = false;
    note_exec(call);
    if (!check_exec(call, &awaits_token, NULL))
        return false;
    Grant grant = {.awaits_token = awaits_token};
    if (!awaits_token)
        grant.refusal = grant_refusal(call->caller != NULL);
    if (!relay_to_owner(call, &grant, NULL))
        return false;
    g_clear_error(error);
    return true;
}

#define RELAYED(name)                                                                              \
    .lane = LANE_QUICK, .action = (name),                                                          \
    .unshared = "an agent answers, on a grant that serves once"
#define AUDITED(name) RELAYED(name), .audited = true
#define OF_ALLOC "/v1/client/allocation/{id}/"

// clang-format off
const Route client_routes[] = {
    {HTTP_GET, OF_ALLOC "stats", relay_plainly, {NEED_ON_ALLOC, CAP_READ_JOB}, RELAYED("stats")},
    {HTTP_GET, OF_ALLOC "checks", relay_plainly, {NEED_ON_ALLOC, CAP_READ_JOB}, RELAYED("checks")},
    {HTTP_GET, "/v1/allocation/{id}/checks", relay_plainly,
        {NEED_ON_ALLOC, CAP_READ_JOB}, RELAYED("checks")},
    {HTTP_WRITE, OF_ALLOC "restart", restart,
        {NEED_ON_ALLOC, CAP_ALLOC_LIFECYCLE}, AUDITED("restart"), .on_refusal = note_restart},
    {HTTP_WRITE, OF_ALLOC "signal", send_signal,
        {NEED_ON_ALLOC, CAP_ALLOC_LIFECYCLE}, AUDITED("signal"), .on_refusal = note_signal},
    {HTTP_GET | HTTP_WRITE, OF_ALLOC "gc", relay_plainly,
        {NEED_ON_ALLOC, CAP_SUBMIT_JOB | CAP_GC_ALLOCATION}, AUDITED("gc")},
    {HTTP_GET, OF_ALLOC "exec", exec,
        {NEED_ON_ALLOC, CAP_ALLOC_EXEC, .and_one_of = CAP_ALLOC_NODE_EXEC}, AUDITED("exec"),
        .on_refusal = refuse_exec},
    {HTTP_GET, OF_ALLOC "snapshot", relay_plainly, {NEED_MIGRATE_TOKEN}, AUDITED("snapshot")},

    {HTTP_GET, "/v1/client/stats", relay_to_node,
        {NEED_SCOPE, .scope = SCOPE_NODE}, RELAYED("stats")},
    {HTTP_GET | HTTP_WRITE, "/v1/client/gc", relay_to_node,
        {NEED_SCOPE, .scope = SCOPE_NODE, .level = LEVEL_WRITE}, AUDITED("gc"),
        .on_refusal = refuse_node_gc},

    {HTTP_GET, "/v1/client/fs/logs/{id}", relay_plainly,
        {NEED_ON_ALLOC, CAP_READ_LOGS | CAP_READ_FS}, RELAYED("logs")},
    {HTTP_GET, "/v1/client/fs/ls/{id}", relay_plainly, {NEED_ON_ALLOC, CAP_READ_FS}, RELAYED("ls")},
    {HTTP_GET, "/v1/client/fs/stat/{id}", relay_plainly,
        {NEED_ON_ALLOC, CAP_READ_FS}, RELAYED("stat")},
    {HTTP_GET, "/v1/client/fs/cat/{id}", relay_plainly,
        {NEED_ON_ALLOC, CAP_READ_FS}, RELAYED("cat")},
    {HTTP_GET, "/v1/client/fs/readat/{id}", relay_plainly,
        {NEED_ON_ALLOC, CAP_READ_FS}, RELAYED("readat")},
    {HTTP_GET, "/v1/client/fs/stream/{id}", relay_plainly,
        {NEED_ON_ALLOC, CAP_READ_FS}, RELAYED("stream")},
    {0},
};
// clang-format on
