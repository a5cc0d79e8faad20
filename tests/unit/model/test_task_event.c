#include "base/json/text.h"
#include "fixture.h"
#include "model/task/task_event.h"

SUITE(task_event);

Test(task_event, each_type_has_its_message)
{
    static const struct {
        const char *type, *members, *message;
    } cases[] = {
        {"Received", "'Message':'x'", "Task received by client"},
        {"Started", "", "Task started by client"},
        {"Failed Validation", "", "Validation of task failed"},
        {"Failed Validation", "'ValidationError':'x'", "x"},
        {"Setup Failure", "", "Task setup failed"},
        {"Setup Failure", "'SetupError':'x'", "x"},
        {"Driver Failure", "", "Failed to start task"},
        {"Driver Failure", "'DriverError':'x'", "x"},
        {"Driver", "'Message':'x'", ""},
        {"Driver", "'DriverMessage':'x'", "x"},
        {"Downloading Artifacts", "", "Client is downloading artifacts"},
        {"Failed Artifact Download", "", "Failed to download artifacts"},
        {"Failed Artifact Download", "'DownloadError':'x'", "x"},
        {"Killing", "", "Sent interrupt"},
        {"Killing", "'KillTimeout':5000000000", "Sent interrupt. Waiting 5s before force killing"},
        {"Killing", "'KillTimeout':1,'KillReason':'x'", "x"},
        {"Killed", "", "Task successfully killed"},
        {"Killed", "'KillError':'x'", "x"},
        {"Terminated", "", "Exit Code: 0"},
        {"Terminated", "'ExitCode':130,'Signal':2", "Exit Code: 130, Signal: 2"},
        {"Terminated", "'Message':'a\\n" JS_NUL_STAND_IN "é'",
         "Exit Code: 0, Exit Message: \"a\\n\\x00é\""},
        {"Restarting", "'StartDelay':1168825711", "Task restarting in 1.168825711s"},
        {"Restarting", "'RestartReason':'Restart within policy'", "Task restarting in 0s"},
        {"Restarting", "'RestartReason':'x'", "x - Task restarting in 0s"},
        {"Not Restarting", "", "Task exceeded restart policy"},
        {"Not Restarting", "'RestartReason':'x'", "x"},
        {"Restart Signaled", "", "Task signaled to restart"},
        {"Restart Signaled", "'RestartReason':'x'", "x"},
        {"Sibling Task Failed", "", "Task's sibling failed"},
        {"Sibling Task Failed", "'FailedSibling':'x'", "Task's sibling \"x\" failed"},
        {"Signaling", "", "Task being sent a signal"},
        {"Signaling", "'TaskSignal':'SIGHUP'", "Task being sent signal SIGHUP"},
        {"Signaling", "'TaskSignalReason':'x'", "x"},
        {"Signaling", "'TaskSignal':'SIGHUP','TaskSignalReason':'x'",
         "Task being sent signal SIGHUP: x"},
        {"Leader Task Dead", "", "Leader Task in Group dead"},
        {"Main Tasks Dead", "", "Main tasks in the group died"},
        {"Reconnected", "", "Client reconnected"},
        {"Task Setup", "'Message':'x'", "x"},
        {"Something New", "", ""},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *text = g_strdup_printf("{%s}", cases[i].members);
        g_autoptr(Json) event = js_parse(g_strdelimit(text, "'", '"'));
        js_set_string(event, "Type", cases[i].type);
        EXPECT_NEW_TEXT(task_event_message(event), cases[i].message);
    }
}

Test(task_event, only_an_empty_message_is_filled)
{
    g_autoptr(Json) empty = js_parse("{\"Type\":\"Started\",\"DisplayMessage\":\"\"}");
    g_autoptr(Json) given = js_parse("{\"Type\":\"Started\",\"DisplayMessage\":\"mine\"}");

    task_event_fill_message(empty);
    task_event_fill_message(given);

    EXPECT_TEXT(js_string(empty, "DisplayMessage"), "Task started by client");
    EXPECT_TEXT(js_string(given, "DisplayMessage"), "mine");
}
