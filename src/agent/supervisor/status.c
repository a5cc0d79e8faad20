#include "agent/supervisor/status.h"

void supervisor_status_clear(SupervisorStatus *status)
{
    g_free(status->error);
    *status = (SupervisorStatus){0};
}

/* What is not known is left out: an older agent goes by which members are present. */
Json *supervisor_status_encode(const SupervisorStatus *status)
{
    Json *json = json_object_new_object();
    js_set_int(json, "Run", status->run);
    js_set_int(json, "Supervisor", status->pid);
    if (status->started_at)
        js_set_int(json, "StartedAt", status->started_at);
    if (status->error)
        js_set_string(json, "Error", status->error);
    if (status->is_interrupted)
        js_set_bool(json, "Interrupted", true);
    if (status->stop_reason)
        js_set_int(json, "Motive", status->stop_reason);
    if (status->finished_at) {
        js_set_int(json, "FinishedAt", status->finished_at);
        js_set_int(json, "ExitCode", status->exit_code);
        js_set_int(json, "Signal", status->signal);
    }
    return json;
}

SupervisorStatus supervisor_status_decode(const Json *json)
{
    return (SupervisorStatus){.run = js_int(json, "Run"),
                              .pid = (pid_t)js_int(json, "Supervisor"),
                              .started_at = js_int(json, "StartedAt"),
                              .error = g_strdup(js_as_string(js_member(json, "Error"))),
                              .is_interrupted = js_bool(json, "Interrupted"),
                              .stop_reason = (int)js_int(json, "Motive"),
                              .finished_at = js_int(json, "FinishedAt"),
                              .exit_code = (int)js_int(json, "ExitCode"),
                              .signal = (int)js_int(json, "Signal")};
}
