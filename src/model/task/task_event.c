#include "model/task/task_event.h"

#include "base/clock.h"
#include "base/json/text.h"
#include "base/text.h"

#include <inttypes.h>
#include <string.h>

static char *describe_killing(const Json *event)
{
    if (!js_int(event, "KillTimeout"))
        return g_strdup("Sent interrupt");
    g_autofree char *timeout = duration_format(js_int(event, "KillTimeout"));
    return g_strdup_printf("Sent interrupt. Waiting %s before force killing", timeout);
}

/* As text_quote, which would not know the stand-in for NUL. */
static void append_quoted(GString *out, const char *text)
{
    g_auto(GStrv) parts = g_strsplit(text, JS_NUL_STAND_IN, -1);
    g_string_append_c(out, '"');
    for (char **part = parts; *part; part++) {
        g_autofree char *quoted = text_quote(*part);
        g_string_append(out, part == parts ? "" : "\\x00");
        g_string_append_len(out, quoted + 1, (gssize)strlen(quoted) - 2);
    }
    g_string_append_c(out, '"');
}

static char *describe_exit(const Json *event)
{
    GString *out = g_string_new(NULL);
    g_string_printf(out, "Exit Code: %" PRId64, js_int(event, "ExitCode"));
    if (js_int(event, "Signal"))
        g_string_append_printf(out, ", Signal: %" PRId64, js_int(event, "Signal"));
    if (*js_string(event, "Message"))
        append_quoted(g_string_append(out, ", Exit Message: "), js_string(event, "Message"));
    return g_string_free(out, FALSE);
}

static char *describe_restart(const Json *event)
{
    const char *reason = js_string(event, "RestartReason");
    g_autofree char *delay = duration_format(js_int(event, "StartDelay"));
    if (!*reason || g_str_equal(reason, "Restart within policy"))
        return g_strdup_printf("Task restarting in %s", delay);
    return g_strdup_printf("%s - Task restarting in %s", reason, delay);
}

static char *describe_sibling(const Json *event)
{
    if (!*js_string(event, "FailedSibling"))
        return g_strdup("Task's sibling failed");
    GString *out = g_string_new("Task's sibling ");
    append_quoted(out, js_string(event, "FailedSibling"));
    return g_string_free(g_string_append(out, " failed"), FALSE);
}

static char *describe_signal(const Json *event)
{
    const char *signal = js_string(event, "TaskSignal");
    const char *reason = js_string(event, "TaskSignalReason");
    if (!*signal)
        return g_strdup(*reason ? reason : "Task being sent a signal");
    return g_strdup_printf("Task being sent signal %s%s%s", signal, *reason ? ": " : "", reason);
}

/* The message is the event's `member` if that is set, or else `text`, or else composed. */
static const struct {
    const char *type, *member, *text;
    char *(*compose)(const Json *event);
} messages[] = {
    {"Received", NULL, "Task received by client"},
    {"Started", NULL, "Task started by client"},
    {"Failed Validation", "ValidationError", "Validation of task failed"},
    {"Setup Failure", "SetupError", "Task setup failed"},
    {"Driver Failure", "DriverError", "Failed to start task"},
    {"Driver", "DriverMessage", ""},
    {"Downloading Artifacts", NULL, "Client is downloading artifacts"},
    {"Failed Artifact Download", "DownloadError", "Failed to download artifacts"},
    {"Killing", "KillReason", .compose = describe_killing},
    {"Killed", "KillError", "Task successfully killed"},
    {"Terminated", .compose = describe_exit},
    {"Restarting", .compose = describe_restart},
    {"Not Restarting", "RestartReason", "Task exceeded restart policy"},
    {"Restart Signaled", "RestartReason", "Task signaled to restart"},
    {"Sibling Task Failed", .compose = describe_sibling},
    {"Signaling", .compose = describe_signal},
    {"Leader Task Dead", NULL, "Leader Task in Group dead"},
    {"Main Tasks Dead", NULL, "Main tasks in the group died"},
    {"Reconnected", NULL, "Client reconnected"},
};

char *task_event_message(const Json *event)
{
    const char *type = js_string(event, "Type");
    for (size_t i = 0; i < G_N_ELEMENTS(messages); i++) {
        if (!g_str_equal(type, messages[i].type))
            continue;
        if (messages[i].member && *js_string(event, messages[i].member))
            return g_strdup(js_string(event, messages[i].member));
        return messages[i].text ? g_strdup(messages[i].text) : messages[i].compose(event);
    }
    return g_strdup(js_string(event, "Message"));
}

void task_event_fill_message(Json *event)
{
    if (!js_is_object(event) || *js_string(event, "DisplayMessage"))
        return;
    g_autofree char *message = task_event_message(event);
    js_set_string(event, "DisplayMessage", message);
}
