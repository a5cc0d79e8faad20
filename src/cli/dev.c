#include "cli/command.h"
#include "cli/dev/stack.h"
#include "http/client.h"

enum { MAX_WORKERS = 256 };

static bool dev(const Settings *settings, GError **error)
{
    const int workers = (int)settings_number(settings, "workers");
    const char *mirror = settings_text(settings, "mirror");
    if (mirror && !client_check_address(mirror, error))
        return fail_within(error, "mirror");
    return stack_run(
        (StackOptions){.directory = settings_text(settings, "dir"),
                       .port = (int)settings_number(settings, "port"),
                       .workers = workers ? workers : MIN((int)g_get_num_processors(), MAX_WORKERS),
                       .mirror = mirror,
                       .with_agent = !mirror && !settings_switch(settings, "no-agent"),
                       .config_file = settings_file(settings)},
        error);
}

static const Setting dev_settings[] = {
    {"dir", SETTING_TEXT, "DIR", "Where to keep the data", ".allocd"},
    {"port", SETTING_NUMBER, "PORT", "The HTTP port, on 127.0.0.1", "4646", 1, 65535},
    {"workers", SETTING_NUMBER, "N", "How many workers (default: one per core)", NULL, 1,
     MAX_WORKERS},
    {"no-agent", SETTING_SWITCH, NULL, "Run no node agent"},
    {"mirror", SETTING_TEXT, "URL",
     "Follow that Nomad, with ALLOCD_MIRROR_TOKEN, and run no agent"},
    {0},
};

const Command dev_command = {
    .usage = {.name = "dev",
              .summary = "Run PostgreSQL, nginx, workers and an agent on this machine",
              .settings = dev_settings},
    .run = dev,
};
