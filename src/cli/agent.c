#include "agent/agent.h"
#include "cli/command.h"
#include "http/uri.h"

enum { MOST_RESOURCE = 1000 * 1000 * 1000 };

/* The node's secret, and its tasks' secrets, travel on that link. */
static bool check_server(const AgentOptions *options, GError **error)
{
    g_autofree char *scheme = NULL, *host = NULL;
    if (!g_uri_split_network(options->server, G_URI_FLAGS_NONE, &scheme, &host, NULL, NULL))
        return fail_usage(error, "server is not a URL such as https://allocd.example:4646");
    return g_str_equal(scheme, "https") || uri_is_loopback(host) || options->allows_plain_http ||
           fail_usage(error,
                      "the server %s is not on loopback: give an https address, or else "
                      "--allow-plain-http",
                      host);
}

static bool agent(const Settings *settings, GError **error)
{
    const AgentOptions options = {
        .directory = settings_text(settings, "dir"),
        .server = settings_text(settings, "server"),
        .token = settings_text(settings, "token"),
        .name = settings_text(settings, "name"),
        .datacenter = settings_text(settings, "datacenter"),
        .node_pool = settings_text(settings, "node-pool"),
        .node_class = settings_text(settings, "node-class"),
        .meta = settings_text(settings, "meta"),
        .address = settings_text(settings, "address"),
        .cpu = settings_number(settings, "cpu"),
        .memory = settings_number(settings, "memory"),
        .min_dynamic_port = (int)settings_number(settings, "min-dynamic-port"),
        .max_dynamic_port = (int)settings_number(settings, "max-dynamic-port"),
        .port = (int)settings_number(settings, "agent-port"),
        .certificate = settings_text(settings, "tls-cert"),
        .key = settings_text(settings, "tls-key"),
        .allows_plain_http = settings_switch(settings, "allow-plain-http"),
        .tls = {.ca_file = settings_text(settings, "tls-ca")},
        .vault = settings_text(settings, "vault"),
        .vault_ca = settings_text(settings, "vault-ca"),
        .vault_auth_path = settings_text(settings, "vault-auth-path"),
        .gc_max_allocs = (int)settings_number(settings, "gc-max-allocs"),
        .gc_disk_percent = (int)settings_number(settings, "gc-disk-percent"),
    };
    return settings_switch(settings, "end-tasks")
               ? agent_end_tasks(options.directory, error)
               : check_server(&options, error) && agent_run(&options, error);
}

static const Setting agent_settings[] = {
    {"dir", SETTING_TEXT, "DIR", "Where to keep its state and the allocations", .required = true},
    {"server", SETTING_TEXT, "URL", "The address of nginx", "http://127.0.0.1:4646"},
    {"token", SETTING_TEXT, "SECRET", "A token with node write, for the first registration"},
    {"name", SETTING_TEXT, "NAME", "The node's name (default: the host's)"},
    {"datacenter", SETTING_TEXT, "NAME", "The node's datacenter", "dc1"},
    {"node-pool", SETTING_TEXT, "NAME", "The node's pool", "default"},
    {"node-class", SETTING_TEXT, "NAME", "The node's class"},
    {"meta", SETTING_TEXT, "KEY=VALUE,...", "What constraints see as ${meta.KEY}"},
    {"address", SETTING_TEXT, "IP", "Where it listens, and the ports of its tasks are",
     "127.0.0.1"},
    {"agent-port", SETTING_NUMBER, "PORT", "Where nginx reaches it (default: any free port)", NULL,
     1, 65535},
    {"tls-cert", SETTING_TEXT, "FILE", "The certificate that it shows nginx"},
    {"tls-key", SETTING_TEXT, "FILE", "That certificate's key"},
    {"tls-ca", SETTING_TEXT, "FILE", "Who signed nginx's certificate (default: the system's list)"},
    {"allow-plain-http", SETTING_SWITCH, NULL, "Do without TLS at an address that is not loopback"},
    {"vault", SETTING_TEXT, "[CLUSTER=]URL,...", "The Vaults that secret blocks may read from"},
    {"vault-ca", SETTING_TEXT, "FILE",
     "Who signed their certificates (default: the system's list)"},
    {"vault-auth-path", SETTING_TEXT, "PATH", "Where their JWT login is mounted", "jwt-nomad"},
    {"gc-max-allocs", SETTING_NUMBER, "N", "How many finished allocations keep their files", "50",
     0, 1000000},
    {"gc-disk-percent", SETTING_NUMBER, "N", "Remove such files while the disk is fuller than this",
     "90", 0, 100},
    {"cpu", SETTING_NUMBER, "MHZ", "CPU to offer (default: all)", NULL, 1, MOST_RESOURCE},
    {"memory", SETTING_NUMBER, "MB", "Memory to offer (default: all)", NULL, 1, MOST_RESOURCE},
    {"min-dynamic-port", SETTING_NUMBER, "PORT", "The first port to hand out", "20000", 1, 65535},
    {"max-dynamic-port", SETTING_NUMBER, "PORT", "The last port to hand out", "32000", 1, 65535},
    {"end-tasks", SETTING_SWITCH, NULL,
     "End the tasks that a stopped agent left running, and exit"},
    {0},
};

const Command agent_command = {
    .usage = {.name = "agent",
              .summary = "Run the allocations of this node; stopping it leaves them running",
              .settings = agent_settings},
    .run = agent,
};
