/* Picks the command, loads its settings, and reports how it ended. */
#include "agent/supervisor/supervisor.h"
#include "cli/command.h"

#include <locale.h>
#include <signal.h>
#include <stdio.h>

enum { EXIT_FAILED = 1, EXIT_USAGE = 2 };

static const Command *const commands[] = {
    &serve_command,  &agent_command,  &dev_command,    &migrate_command,
    &import_command, &mirror_command, &keygen_command, &errorlog_command,
};

static void print_help(FILE *to)
{
    (void)fputs("Usage: allocd COMMAND [OPTION...]\n\n"
                "Nomad's allocation API on PostgreSQL.\n\nCommands:\n",
                to);
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        (void)fprintf(to, "  %-9s %s\n", commands[i]->usage.name, commands[i]->usage.summary);
    (void)fputs("\nEach command has --help. `allocd --version` prints the version.\n", to);
}

static int run(const Command *command, char **arguments)
{
    const Usage *all[G_N_ELEMENTS(commands) + 1] = {NULL};
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        all[i] = &commands[i]->usage;

    g_autofree char *name = g_strconcat("allocd ", command->usage.name, NULL);
    g_set_prgname(name);

    g_autoptr(GError) error = NULL;
    g_autoptr(Settings) settings = settings_load(&command->usage, all, arguments, &error);
    if (settings && command->run(settings, &error))
        return 0;
    (void)fprintf(stderr, "%s: %s\n", name, error->message);
    return settings && error->domain != G_OPTION_ERROR ? EXIT_FAILED : EXIT_USAGE;
}

int main(int argc, char **argv)
{
    (void)signal(SIGPIPE, SIG_IGN);

    /* The agent's own, and no command for people. */
    const char *word = argc > 1 ? argv[1] : "";
    if (g_str_equal(word, "supervise"))
        return supervisor_main();

    (void)setlocale(LC_CTYPE, "C.UTF-8");
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        if (g_str_equal(word, commands[i]->usage.name))
            return run(commands[i], argv + 1);

    if (g_str_equal(word, "--version") || g_str_equal(word, "version")) {
        puts(PACKAGE_STRING);
        return 0;
    }
    if (g_str_equal(word, "--help") || g_str_equal(word, "-h") || g_str_equal(word, "help")) {
        print_help(stdout);
        return 0;
    }
    if (*word)
        (void)fprintf(stderr, "allocd: there is no command '%s'\n\n", word);
    print_help(stderr);
    return EXIT_USAGE;
}
