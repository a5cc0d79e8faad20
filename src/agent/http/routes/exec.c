/* An exec session. It copies between a WebSocket and a command, and reads from either only as fast
 * as the other takes it. */
#include "agent/alloc/allocation.h"
#include "agent/drivers/exec_process.h"
#include "agent/http/routes/routes.h"
#include "agent/http/websocket.h"
#include "base/text.h"
#include "model/task/exec_frame.h"

#include <errno.h>
#include <string.h>

#define HANDSHAKE_TIME (5 * SECOND)

/* Ends a terminal's input. It is Control-D twice, since after an unfinished line the first one only
 * flushes that line. */
#define END_OF_TYPING "\4\4"

enum { CHUNK_SIZE = 48 << 10, MOST_BACKLOG = 256 << 10, TICK_MILLISECONDS = 250 };

typedef struct {
    AgentRequest *request;
    WebSocket *websocket;
    const char *task;
    TaskRun *run; /* of the task, when the command started */
    int64_t task_checked_at;

    ExecProcess *process;
    GString *input; /* that the command has not taken yet */
    bool input_ends;
    int close_code; /* for a failure */
} Session;

static const char *const stream_names[] = {"stdout", "stderr"};

static bool refuse(Session *session, int code)
{
    session->close_code = code;
    return false;
}

static bool shake_hands(Session *session, GError **error)
{
    const int64_t deadline = clock_steady() + HANDSHAKE_TIME;
    g_autoptr(GBytes) frame = NULL;
    while (!(frame = websocket_receive(session->websocket))) {
        struct pollfd socket = websocket_interest(session->websocket, true);
        poll(&socket, 1, TICK_MILLISECONDS);
        if (!websocket_pump(session->websocket, socket.revents, true) || clock_steady() > deadline)
            return fail(error, ERR_INVALID, "no handshake frame came within 5 s");
    }
    g_autoptr(Secret) token =
        exec_handshake_parse(g_bytes_get_data(frame, NULL), g_bytes_get_size(frame), error);
    int code = CLOSE_ERROR;
    return token && (agent_request_present_token(session->request, token, &code, error) ||
                     refuse(session, code));
}

static bool find_task(Allocation *allocation, void *data, GError **error)
{
    Session *session = data;
    const Task *task = allocation_task(allocation, session->task);
    g_autofree char *name = text_excerpt(session->task);
    if (!task)
        return fail(error, ERR_NOT_FOUND, "task not found") || refuse(session, CLOSE_ERROR);
    if (!js_member(task->state, "StartedAt"))
        return fail(error, ERR_CONFLICT, "task %s not started yet.", name);
    g_autoptr(TaskRun) run = driver_handle_live_run(task->handle);
    if (!run || (session->run && session->run != run))
        return fail(error, ERR_CONFLICT, "task %s is not running.", name);
    if (!session->run)
        session->run = g_steal_pointer(&run);
    return true;
}

static bool start(Session *session, GError **error)
{
    const AgentRequest *request = session->request;
    const GrantRefusal *refusal = &request->grant->refusal;
    if (refusal->code)
        return fail(error, ERR_DENIED, "%s", refusal->reason) ||
               refuse(session, (int)refusal->code);
    if (request->grant->awaits_token && !shake_hands(session, error))
        return false;

    bool with_terminal = false;
    g_autoptr(Json) words = exec_command_parse(request_param(request->http, "command"), error);
    if (!words || !request_bool(request->http, "tty", &with_terminal, error))
        return false;
    if (!*session->task)
        return fail(error, ERR_INVALID, "must provide task name");
    if (!js_length(words))
        return fail(error, ERR_INVALID, "command is not present");
    if (!agent_request_on_loop(request, find_task, session, error))
        return false;
    session->process = exec_process_start(session->run, words, with_terminal, error);
    return session->process || refuse(session, CLOSE_ERROR);
}

static bool take_frames(Session *session, GError **error)
{
    for (GBytes *next; (next = websocket_receive(session->websocket));) {
        g_autoptr(GBytes) message = next;
        g_auto(ExecFrame) frame = {0};
        if (!exec_frame_parse(g_bytes_get_data(message, NULL), g_bytes_get_size(message), &frame,
                              error))
            return fail_within(error, "a frame cannot be read");
        if (frame.input && !session->input_ends)
            g_string_append_len(session->input, g_bytes_get_data(frame.input, NULL),
                                (gssize)g_bytes_get_size(frame.input));
        if (frame.closes_input && !session->input_ends && session->process->has_terminal)
            g_string_append(session->input, END_OF_TYPING);
        session->input_ends |= frame.closes_input;
        if (frame.height && frame.width)
            exec_process_resize(session->process, frame.height, frame.width);
    }
    return true;
}

static void feed_command(Session *session)
{
    ExecProcess *process = session->process;
    GString *input = session->input;
    const ssize_t size = input->len ? write(process->input, input->str, input->len) : 0;
    g_string_erase(input, 0, size >= 0 ? size : errno == EAGAIN ? 0 : -1);
    if (session->input_ends && !input->len && process->input >= 0)
        close(fd_steal(&process->input));
}

/* Sends a chunk of an output, or its end. A read error is an end too: a terminal's is EIO. */
static void pass_output(const Session *session, int stream)
{
    char chunk[CHUNK_SIZE];
    Fd *output = &session->process->outputs[stream];
    const ssize_t size = read(*output, chunk, sizeof chunk);
    if (size < 0 && errno == EAGAIN)
        return;
    g_autoptr(GString) frame = g_string_new(NULL);
    g_string_printf(frame, size > 0 ? "{\"%s\":{\"data\":\"" : "{\"%s\":{\"close\":true}}",
                    stream_names[stream]);
    if (size > 0) {
        text_append_base64(frame, chunk, (size_t)size);
        g_string_append(frame, "\"}}");
    } else {
        close(fd_steal(output));
    }
    websocket_send(session->websocket, frame->str, frame->len);
}

/* False once the caller is no longer allowed, or the task has ended or restarted. */
static bool may_continue(Session *session, GError **error)
{
    if (!agent_request_recheck(session->request, error))
        return refuse(session, CLOSE_ERROR);
    if (clock_steady() < session->task_checked_at + SECOND)
        return true;
    session->task_checked_at = clock_steady();
    return agent_request_on_loop(session->request, find_task, session, error);
}

/* Copies both ways until the outputs close. The supervisor holds them open until the command's
 * whole tree has ended. */
static bool relay(Session *session, GError **error)
{
    ExecProcess *process = session->process;
    g_assert(process);
    while (process->outputs[0] >= 0 || process->outputs[1] >= 0) {
        if (!take_frames(session, error))
            return false;
        feed_command(session);

        const bool reading = session->input->len < MOST_BACKLOG;
        const bool has_room = websocket_backlog(session->websocket) < MOST_BACKLOG;
        struct pollfd sources[] = {{has_room ? process->outputs[0] : -1, POLLIN},
                                   {has_room ? process->outputs[1] : -1, POLLIN},
                                   {session->input->len ? process->input : -1, POLLOUT},
                                   websocket_interest(session->websocket, reading)};
        poll(sources, G_N_ELEMENTS(sources), TICK_MILLISECONDS);
        if (!may_continue(session, error))
            return false;
        for (int stream = 0; stream < 2; stream++)
            if (sources[stream].revents)
                pass_output(session, stream);
        if (!websocket_pump(session->websocket, sources[3].revents, reading))
            return fail(error, ERR_INVALID, "the caller left");
    }
    return true;
}

static int await_exit(Session *session, GError **error)
{
    exec_process_wait(session->process);
    const int code = exec_process_exit_code(session->process, error);
    if (code < 0)
        refuse(session, CLOSE_ERROR);
    return code;
}

void serve_exec(AgentRequest *request, WebSocket *websocket)
{
    g_autoptr(GString) input = g_string_new(NULL);
    Session session = {.request = request,
                       .websocket = websocket,
                       .task = request_text(request->http, "task", ""),
                       .task_checked_at = clock_steady(),
                       .input = input,
                       .close_code = CLOSE_POLICY};
    g_autoptr(GError) error = NULL;
    const int code =
        start(&session, &error) && relay(&session, &error) ? await_exit(&session, &error) : -1;
    g_clear_pointer(&session.process, exec_process_free);
    g_clear_pointer(&session.run, task_run_unref);

    g_autofree char *outcome = error ? g_strdup(error->message) : g_strdup_printf("exit %d", code);
    agent_request_audit(request, outcome);
    if (!error) {
        g_autofree char *frame =
            g_strdup_printf(code ? "{\"exited\":true,\"result\":{\"exit_code\":%d}}"
                                 : "{\"exited\":true,\"result\":{}}",
                            code);
        websocket_send(websocket, frame, strlen(frame));
    }
    websocket_finish(websocket, error ? session.close_code : CLOSE_NORMAL,
                     error ? error->message : "", cancel_descriptor(request->agent->stopping));
}
