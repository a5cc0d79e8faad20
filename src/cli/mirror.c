#include "ingest/mirror/mirror.h"
#include "cli/command.h"
#include "cli/nomad_tls.h"

#include <signal.h>
#include <stdio.h>

static Cancel *stopping;

static void on_stop_signal(G_GNUC_UNUSED int number)
{
    cancel_raise(stopping);
}

static bool stop_mirroring(const Settings *settings, GError **error)
{
    if (settings_operands(settings)[0] || settings_switch(settings, "once"))
        return fail_usage(error, "--stop takes neither an address nor --once");
    g_autofree char *address = mirror_stop(settings_text(settings, "database"), error);
    if (address)
        printf("This database no longer mirrors %s. Its allocations stay as imports, with their "
               "history.\n",
               address);
    return address != NULL;
}

static bool mirror(const Settings *settings, GError **error)
{
    if (settings_switch(settings, "stop"))
        return stop_mirroring(settings, error);
    const char *const *operands = settings_operands(settings);
    const char *address = operands[0] ? operands[0] : settings_text(settings, "mirror");
    if (!address || (operands[0] && operands[1]))
        return fail_usage(error, "give Nomad's address, or set ALLOCD_MIRROR");
    if (!client_check_address(address, error))
        return fail_within(error, "Nomad's address");

    stopping = cancel_new();
    const struct sigaction action = {.sa_handler = on_stop_signal,
                                     .sa_flags = SA_RESTART | SA_RESETHAND};
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGINT, &action, NULL);
    const Upstream upstream = {address, settings_text(settings, "mirror-token"), nomad_tls(),
                               stopping};
    return mirror_run(&upstream, settings_text(settings, "database"),
                      settings_switch(settings, "once"), error);
}

static const Setting mirror_settings[] = {
    DATABASE_SETTING,
    {"mirror", SETTING_TEXT, "URL", "Nomad's address, unless it is given as URL"},
    {"mirror-token", SETTING_TEXT, "SECRET",
     "A Nomad token with read-job in the namespaces to mirror"},
    {"once", SETTING_SWITCH, NULL, "Copy what there is, and exit"},
    {"stop", SETTING_SWITCH, NULL, "Make the database an ordinary one again, and exit"},
    {0},
};

const Command mirror_command = {
    .usage = {.name = "mirror",
              .operands = "[URL]",
              .summary = "Follow a Nomad cluster",
              .settings = mirror_settings},
    .run = mirror,
};
