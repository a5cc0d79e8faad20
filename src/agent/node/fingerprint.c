#include "agent/node/fingerprint.h"

#include "agent/drivers/driver.h"
#include "base/clock.h"
#include "base/config/key_values.h"
#include "http/uri.h"

#include <inttypes.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>

/* The release whose behaviour allocd follows. Jobs constrain it. */
#define NOMAD_VERSION "1.11.3"

enum { MEGABYTE = 1 << 20, UNKNOWN_MEGAHERTZ = 1000 };

char *fingerprint_proc_value(const char *path, const char *key)
{
    g_autofree char *text = NULL;
    g_auto(GStrv) lines =
        g_strsplit(g_file_get_contents(path, &text, NULL, NULL) ? text : "", "\n", -1);
    for (char **line = lines; *line; line++)
        if (g_str_has_prefix(*line, key) && strchr(*line, ':'))
            return g_strstrip(g_strdup(strchr(*line, ':') + 1));
    return g_strdup("");
}

double fingerprint_core_megahertz(void)
{
    g_autofree char *text = fingerprint_proc_value("/proc/cpuinfo", "cpu MHz");
    return *text ? g_ascii_strtod(text, NULL) : UNKNOWN_MEGAHERTZ;
}

static void set_number_as_text(Json *attributes, const char *name, int64_t number)
{
    g_autofree char *text = g_strdup_printf("%" PRId64, number);
    js_set_string(attributes, name, text);
}

static void describe_system(Json *attributes)
{
    struct utsname system = {0};
    uname(&system);
    g_autofree char *name = g_get_os_info(G_OS_INFO_KEY_ID);
    g_autofree char *version = g_get_os_info(G_OS_INFO_KEY_VERSION_ID);
    g_autofree char *model = fingerprint_proc_value("/proc/cpuinfo", "model name");
    js_set_string(attributes, "kernel.name", "linux");
    js_set_string(attributes, "kernel.arch", system.machine);
    js_set_string(attributes, "kernel.version", system.release);
    js_set_string(attributes, "os.name", name ? name : "linux");
    js_set_string(attributes, "os.version", version ? version : "");
    js_set_string(attributes, "unique.hostname", g_get_host_name());
    js_set_string(attributes, "cpu.modelname", model);
    js_set_string(attributes, "cpu.arch",
                  g_str_equal(system.machine, "x86_64")    ? "amd64"
                  : g_str_equal(system.machine, "aarch64") ? "arm64"
                                                           : system.machine);
}

static void set_amount(Json *resources, const char *kind, const char *unit, int64_t amount)
{
    js_set_int(js_set(resources, kind, json_object_new_object()), unit, amount);
}

static void describe_resources(Json *node, const AgentOptions *options, const DataDir *data_dir)
{
    const int64_t cores = g_get_num_processors(), megahertz = (int64_t)fingerprint_core_megahertz();
    const int64_t cpu = options->cpu ? options->cpu : cores * megahertz;
    const int64_t memory = options->memory ? options->memory * MEGABYTE
                                           : sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    struct statvfs disk = {0};
    statvfs(data_dir->allocs, &disk);

    Json *resources =
        js_set(node, "NodeResources", js_parse("{\"Networks\":[{\"Mode\":\"host\"}]}"));
    js_set_string(js_item(js_member(resources, "Networks"), 0), "IP", options->address);
    js_set_int(resources, "MinDynamicPort", options->min_dynamic_port);
    js_set_int(resources, "MaxDynamicPort", options->max_dynamic_port);
    set_amount(resources, "Cpu", "CpuShares", cpu);
    js_set_int(js_member(resources, "Cpu"), "TotalCpuCores", cores);
    set_amount(resources, "Memory", "MemoryMB", memory / MEGABYTE);
    set_amount(resources, "Disk", "DiskMB", (int64_t)(disk.f_bavail * disk.f_frsize / MEGABYTE));

    Json *attributes = js_member(node, "Attributes");
    js_set_string(attributes, "unique.network.ip-address", options->address);
    js_set_string(attributes, "unique.storage.volume", FINGERPRINT_VOLUME);
    set_number_as_text(attributes, "cpu.numcores", cores);
    set_number_as_text(attributes, "cpu.frequency", megahertz);
    set_number_as_text(attributes, "cpu.totalcompute", cpu);
    set_number_as_text(attributes, "cpu.usablecompute", cpu);
    set_number_as_text(attributes, "unique.storage.bytestotal",
                       (int64_t)(disk.f_blocks * disk.f_frsize));
    set_number_as_text(attributes, "memory.totalbytes", memory);
}

/* The connection to Vault carries tasks' identities and secrets, so it needs TLS off loopback. */
static bool check_vault(const char *address, const AgentOptions *options, GError **error)
{
    if (!client_check_address(address, error))
        return false;
    g_autofree char *scheme = NULL, *host = NULL;
    return g_uri_split_network(address, G_URI_FLAGS_ENCODED, &scheme, &host, NULL, error) &&
           (g_str_equal(scheme, "https") || uri_is_loopback(host) || options->allows_plain_http ||
            fail(error, ERR_INVALID,
                 "%s is not on loopback: give an https address, or else --allow-plain-http", host));
}

static bool describe_secret_providers(Json *attributes, const AgentOptions *options, GError **error)
{
    g_autoptr(Json) vaults = key_values_parse(options->vault, "default", error);
    js_set_string(attributes, "plugins.secrets.nomad.version", "1.0.0");
    JS_EACH_MEMBER (vaults, vault) {
        g_autofree char *name = g_strconcat("vault.", vault.name, ".address", NULL);
        if (!check_vault(js_as_string(vault.value), options, error))
            return fail_within(error, "vault");
        js_set_string(attributes, name, js_as_string(vault.value));
        js_set_string(attributes, "plugins.secrets.vault.version", "1.0.0");
    }
    return vaults || fail_within(error, "vault");
}

Json *fingerprint_node(const AgentOptions *options, const DataDir *data_dir, GError **error)
{
    g_autoptr(Json) node = js_parse("{\"Attributes\":{\"nomad.service_discovery\":\"true\","
                                    "\"nomad.version\":\"" NOMAD_VERSION
                                    "\",\"allocd.version\":\"" PACKAGE_VERSION "\"}}");
    if (!g_hostname_is_ip_address(options->address)) {
        fail(error, ERR_INVALID, "address must be an IP address");
        return NULL;
    }
    if (options->min_dynamic_port > options->max_dynamic_port) {
        fail(error, ERR_INVALID, "min-dynamic-port is above max-dynamic-port");
        return NULL;
    }
    if (!js_set(node, "Meta", key_values_parse(options->meta, NULL, error))) {
        fail_within(error, "meta");
        return NULL;
    }
    if (!describe_secret_providers(js_member(node, "Attributes"), options, error))
        return NULL;

    drivers_fingerprint(node);
    js_set_string(node, "ID", data_dir->node_id.text);
    js_set_string(node, "Name", options->name ? options->name : g_get_host_name());
    js_set_string(node, "Datacenter", options->datacenter);
    js_set_string(node, "NodePool", options->node_pool);
    js_set_string(node, "NodeClass", options->node_class ? options->node_class : "");
    describe_system(js_member(node, "Attributes"));
    describe_resources(node, options, data_dir);
    return g_steal_pointer(&node);
}
