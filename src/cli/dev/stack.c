#include "cli/dev/stack.h"

#include "base/clock.h"
#include "cli/dev/mirror.h"
#include "cli/dev/nginx.h"
#include "cli/dev/node.h"
#include "cli/dev/postgres.h"
#include "cli/dev/token.h"
#include "cli/dev/workers.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define RETRY_INTERVAL (20 * MILLISECOND)

typedef struct {
    StackOptions options;
    const Workspace *workspace;
    ProcessManager *manager;
    const char *url;
    Secret *token;
} Stack;

/* A step that fails with ERR_UNAVAILABLE is tried again, for as long as its patience lasts. */
typedef struct {
    bool (*run)(Stack *stack, GError **error);
    int64_t patience;
} Step;

static bool withdraw_env(Stack *stack, GError **error)
{
    g_autofree char *path = workspace_data_path(stack->workspace, "env");
    return unlink(path) == 0 || errno == ENOENT || fail_errno(error, "cannot remove %s", path);
}

static bool check_port(Stack *stack, GError **error)
{
    return nginx_check_port(stack->workspace, stack->options.port, error);
}

static bool create_cluster(Stack *stack, GError **error)
{
    return postgres_create(stack->workspace, stack->manager, error);
}

static bool start_postgres(Stack *stack, GError **error)
{
    return postgres_start(stack->workspace, stack->manager, stack->options.workers, error);
}

static bool prepare_database(Stack *stack, GError **error)
{
    return postgres_prepare(stack->workspace, error) &&
           (stack->token = token_obtain(stack->workspace, error)) != NULL;
}

static bool start_nginx(Stack *stack, GError **error)
{
    g_autofree char *nomad_tls = mirror_nginx_tls(stack->options.mirror);
    return nginx_start(stack->workspace, stack->manager, stack->options.port, nomad_tls, error);
}

/* A restarted child is this very build, even after `make` has replaced the file. The link gives it
 * its name in `ps`. */
static bool link_program(Stack *stack, GError **error)
{
    return workspace_link(stack->workspace, "allocd", "/proc/self/exe", error);
}

static bool start_mirror(Stack *stack, GError **error)
{
    return !stack->options.mirror ||
           mirror_start(stack->workspace, stack->manager, stack->options.mirror,
                        stack->options.config_file, error);
}

static bool probe_mirror(Stack *stack, GError **error)
{
    return !stack->options.mirror || mirror_probe(stack->workspace, error);
}

static bool start_workers(Stack *stack, GError **error)
{
    if (stack->options.mirror)
        g_setenv("ALLOCD_MIRROR", stack->options.mirror, TRUE);
    return workers_start(stack->workspace, stack->manager, stack->options.workers,
                         stack->options.config_file, stack->url, error);
}

static bool probe(Stack *stack, GError **error)
{
    g_autoptr(Json) list = nginx_get(stack->url, "/v1/allocations?per_page=1", stack->token, error);
    return list != NULL;
}

static Contact contact_of(const Stack *stack)
{
    return (Contact){stack->url, stack->token, stack->options.config_file};
}

static bool start_node(Stack *stack, GError **error)
{
    return !stack->options.with_agent ||
           node_start(stack->workspace, stack->manager, contact_of(stack), error);
}

static bool probe_node(Stack *stack, GError **error)
{
    return !stack->options.with_agent || node_probe(stack->workspace, contact_of(stack), error);
}

/* No value can hold a quote: each is made of constants and digits. */
static bool publish_env(Stack *stack, GError **error)
{
    g_autofree char *path = workspace_data_path(stack->workspace, "env");
    g_autofree char *database = postgres_address(stack->workspace, POSTGRES_ADMINISTRATOR);
    g_autoptr(Secret) text = g_strdup_printf("export NOMAD_ADDR='%s'\n"
                                             "export NOMAD_TOKEN='%s'\n"
                                             "export ALLOCD_DATABASE='%s'\n",
                                             stack->url, stack->token, database);
    return file_replace(path, text, 0600, error);
}

static char *shell_word(const char *text)
{
    static const char plain[] = G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "./_-";
    return text[strspn(text, plain)] ? g_shell_quote(text) : g_strdup(text);
}

static void announce(const Stack *stack)
{
    g_autofree char *path = g_build_filename(stack->options.directory, "env", NULL);
    g_autofree char *env = shell_word(path);
    g_autofree char *program = shell_word(program_invocation_name);
    printf("allocd is ready at %s. In another terminal:\n\n    . %s\n", stack->url, env);
    /* A mirror's own token only reads. */
    if (!stack->options.mirror)
        printf("    nomad job run FILE\n    %s import FILE\n", program);
    printf("    nomad alloc status ID\n"
           "    psql \"$ALLOCD_DATABASE\" -c 'table allocd.allocations'\n\n"
           "Ctrl-C stops it; the data stays in %s.\n",
           stack->options.directory);
    (void)fflush(stdout);
}

/* Children stop in the opposite order, so workers answer their waiters while nginx still runs. */
static const Step steps[] = {
    {withdraw_env},
    {check_port, 5 * SECOND},
    {create_cluster, MINUTE},
    {start_postgres},
    {prepare_database, 10 * MINUTE},
    {link_program},
    {start_mirror},
    {probe_mirror, MINUTE},
    {start_nginx},
    {start_workers},
    {probe, MINUTE},
    {start_node},
    {probe_node, MINUTE},
    {publish_env},
};

static bool take_step(Stack *stack, const Step *step, GError **error)
{
    const int64_t deadline = clock_steady() + step->patience;
    do {
        g_autoptr(GError) cause = NULL;
        if (step->run(stack, &cause))
            return process_manager_tend(stack->manager, 0, error);
        if (error_status(cause) != ERR_UNAVAILABLE || clock_steady() >= deadline) {
            g_propagate_error(error, g_steal_pointer(&cause));
            return false;
        }
    } while (process_manager_tend(stack->manager, RETRY_INTERVAL, error));
    return false;
}

/* Children inherit both: room for waiters, and no PG* variable that aims at another server. */
static void prepare_process(void)
{
    process_raise_descriptor_limit();

    g_auto(GStrv) names = g_listenv();
    for (char **name = names; *name; name++)
        if (g_str_has_prefix(*name, "PG"))
            g_unsetenv(*name);
}

bool stack_run(StackOptions options, GError **error)
{
    prepare_process();

    /* The manager comes first to hold back signals, and ends first, while the locks are held. */
    g_autoptr(Workspace) workspace = NULL;
    g_autoptr(ProcessManager) manager = process_manager_new(options.directory);
    if (!(workspace = workspace_open(options.directory, error)))
        return false;

    g_autofree char *url = g_strdup_printf("http://127.0.0.1:%d", options.port);
    Stack stack = {options, workspace, manager, url};
    bool started = true;
    for (size_t i = 0; started && i < G_N_ELEMENTS(steps); i++)
        started = take_step(&stack, &steps[i], error);
    secret_free(stack.token);

    if (started) {
        announce(&stack);
        process_manager_run(manager);
    }
    const bool was_asked = process_manager_was_asked_to_stop(manager);
    g_clear_pointer(&manager, process_manager_free);
    node_end_tasks(workspace);
    if (was_asked)
        g_clear_error(error);
    return was_asked;
}
