#include "agent/task/task_state.h"

#include "base/clock.h"
#include "model/schema/shapes.h"
#include "model/task/task_event.h"

#include <inttypes.h>

/* Events beyond EVENTS_KEPT are held only until the server has them. */
enum { EVENTS_KEPT = 10, MOST_EVENTS = 500, MAX_TEXT_CHARACTERS = 1024 };

Json *task_state_new(void)
{
    return js_parse("{\"Events\":[],\"Failed\":false,\"FinishedAt\":null,\"LastRestart\":null,"
                    "\"Paused\":\"\",\"Restarts\":0,\"StartedAt\":null,\"State\":\"pending\"}");
}

void task_state_set_time(Json *state, const char *name, int64_t time)
{
    g_autofree char *text = clock_format(time);
    js_set_string(state, name, text);
}

int64_t task_state_last_time(const Json *state)
{
    const Json *events = js_member(state, "Events");
    return js_length(events) ? js_int(js_item(events, js_length(events) - 1), "Time") : 0;
}

static Json *draft(const char *type)
{
    Json *event = shape_complete(&task_event_shape, NULL);
    js_remove(event, "DiskSize");
    js_set(event, "Details", json_object_new_object());
    js_set_string(event, "Type", type);
    return event;
}

static void detail(Json *event, const char *name, const char *text)
{
    js_set_string(js_member(event, "Details"), name, text);
}

static void set_number(Json *event, const char *member, const char *name, int64_t number)
{
    g_autofree char *text = g_strdup_printf("%" PRId64, number);
    js_set_int(event, member, number);
    detail(event, name, text);
}

static void set_text(Json *event, const char *member, const char *name, const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    g_autofree char *cut =
        g_utf8_substring(valid, 0, MIN(g_utf8_strlen(valid, -1), MAX_TEXT_CHARACTERS));
    js_set_string(event, member, cut);
    detail(event, name, cut);
}

/* Takes the event. */
static void add(Json *state, Json *event, int64_t time)
{
    Json *events = js_member(state, "Events");
    js_set_int(event, "Time", MAX(time, task_state_last_time(state) + 1));
    task_event_fill_message(event);
    js_append(events, event);
    if (js_length(events) > MOST_EVENTS)
        json_object_array_del_idx(events, 0, 1);
}

void task_state_add_at(Json *state, const char *type, int64_t time)
{
    add(state, draft(type), time);
}

void task_state_add(Json *state, const char *type)
{
    task_state_add_at(state, type, clock_now());
}

void task_state_add_killing(Json *state, int64_t timeout)
{
    Json *event = draft("Killing");
    g_autofree char *text = duration_format(timeout);
    js_set_int(event, "KillTimeout", timeout);
    detail(event, "kill_timeout", text);
    add(state, event, clock_now());
}

void task_state_add_exit(Json *state, const SupervisorStatus *status, const char *message)
{
    Json *event = draft("Terminated");
    set_number(event, "ExitCode", "exit_code", status->exit_code);
    set_number(event, "Signal", "signal", status->signal);
    detail(event, "oom_killed", "false");
    if (message)
        set_text(event, "Message", "exit_message", message);
    add(state, event, status->finished_at ? status->finished_at : clock_now());
}

void task_state_add_signal(Json *state, const char *signal, const char *reason)
{
    Json *event = draft("Signaling");
    detail(event, "signal", signal);
    if (reason)
        js_set_string(event, "DisplayMessage", reason);
    add(state, event, clock_now());
}

void task_state_add_restart(Json *state, const Restart *restart)
{
    const bool again = restart->verdict == RESTART_AGAIN;
    Json *event = draft(again ? "Restarting" : "Not Restarting");
    set_text(event, "RestartReason", "restart_reason", restart->reason);
    if (again) {
        set_number(event, "StartDelay", "start_delay", restart->delay);
        js_set_int(state, "Restarts", js_int(state, "Restarts") + 1);
        task_state_set_time(state, "LastRestart", clock_now());
    } else {
        js_set_bool(event, "FailsTask", true);
        detail(event, "fails_task", "true");
        js_set_bool(state, "Failed", true);
    }
    add(state, event, clock_now());
}

void task_state_add_text(Json *state, const char *type, const char *text)
{
    static const char *const places[][3] = {
        {"Driver Failure", "DriverError", "driver_error"},
        {"Setup Failure", "SetupError", "setup_error"},
        {"Sibling Task Failed", "FailedSibling", "failed_sibling"},
        {"Restart Signaled", "RestartReason", "restart_reason"},
        {NULL, "Message", "message"},
    };
    size_t row = 0;
    while (places[row][0] && !g_str_equal(places[row][0], type))
        row++;
    Json *event = draft(type);
    set_text(event, places[row][1], places[row][2], text);
    add(state, event, clock_now());
}

void task_state_forget(Json *state, int64_t time)
{
    Json *events = js_member(state, "Events");
    size_t old = 0;
    while (old + EVENTS_KEPT < js_length(events) && js_int(js_item(events, old), "Time") <= time)
        old++;
    if (old)
        json_object_array_del_idx(events, 0, old);
}
