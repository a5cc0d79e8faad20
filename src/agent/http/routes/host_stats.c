/* The CPU, memory and disk use of the whole node. */
#include "agent/http/routes/routes.h"
#include "agent/node/fingerprint.h"

#include <mntent.h>
#include <stdio.h>
#include <string.h>
#include <sys/statvfs.h>

static double percent(double part, double whole)
{
    return whole > 0 ? 100 * part / whole : 0;
}

static Json *describe_disk(const char *path, const char *device, const char *mountpoint)
{
    struct statvfs disk = {0};
    statvfs(path, &disk);
    const int64_t used = (int64_t)((disk.f_blocks - disk.f_bfree) * disk.f_frsize);
    const int64_t available = (int64_t)(disk.f_bavail * disk.f_frsize);
    g_autofree char *device_text = g_utf8_make_valid(device, -1);
    g_autofree char *mountpoint_text = g_utf8_make_valid(mountpoint, -1);

    Json *json = json_object_new_object();
    js_set_string(json, "Device", device_text);
    js_set_string(json, "Mountpoint", mountpoint_text);
    js_set_int(json, "Size", (int64_t)(disk.f_blocks * disk.f_frsize));
    js_set_int(json, "Used", used);
    js_set_int(json, "Available", available);
    js_set_double(json, "UsedPercent", percent((double)used, (double)(used + available)));
    js_set_double(json, "InodesUsedPercent",
                  percent((double)(disk.f_files - disk.f_ffree), (double)disk.f_files));
    return json;
}

/* Each mounted device, after the allocations' volume, which is the node's unique.storage.volume. */
static Json *describe_disks(const char *allocs)
{
    Json *disks = json_object_new_array();
    js_append(disks, describe_disk(allocs, FINGERPRINT_VOLUME, allocs));
    FILE *mounts = setmntent("/proc/mounts", "re");
    char buffer[3 * PATH_MAX];
    for (struct mntent mount; mounts && getmntent_r(mounts, &mount, buffer, sizeof buffer);)
        if (g_str_has_prefix(mount.mnt_fsname, "/dev/"))
            js_append(disks, describe_disk(mount.mnt_dir, mount.mnt_fsname, mount.mnt_dir));
    if (mounts)
        endmntent(mounts);
    return disks;
}

static int64_t memory_bytes(const char *key)
{
    g_autofree char *kilobytes = fingerprint_proc_value("/proc/meminfo", key);
    return g_ascii_strtoll(kilobytes, NULL, 10) * 1024;
}

static Json *describe_memory(void)
{
    Json *memory = json_object_new_object();
    js_set_int(memory, "Total", memory_bytes("MemTotal"));
    js_set_int(memory, "Free", memory_bytes("MemFree"));
    js_set_int(memory, "Available", memory_bytes("MemAvailable"));
    js_set_int(memory, "Used", js_int(memory, "Total") - js_int(memory, "Available"));
    return memory;
}

static char **read_times(void)
{
    g_autofree char *text = NULL;
    return g_strsplit(g_file_get_contents("/proc/stat", &text, NULL, NULL) ? text : "", "\n", -1);
}

/* From a core's line in /proc/stat, at two moments. */
static Json *describe_core(char *before, char *after, double megahertz)
{
    enum { USER, NICE, SYSTEM, IDLE, WAITING, INTERRUPTS, SOFT_INTERRUPTS, STOLEN, KINDS };
    g_autofree char *name = g_strndup(after, strcspn(after, " "));
    before += strcspn(before, " ");
    after += strlen(name);
    double spent[KINDS], all = 0;
    for (int kind = 0; kind < KINDS; kind++) {
        const double later = g_ascii_strtod(after, &after);
        all += spent[kind] = later - g_ascii_strtod(before, &before);
    }
    const double busy = percent(all - spent[IDLE] - spent[WAITING], all);

    Json *core = json_object_new_object();
    js_set_string(core, "CPU", name);
    js_set_double(core, "User", percent(spent[USER] + spent[NICE], all));
    js_set_double(core, "System", percent(spent[SYSTEM], all));
    js_set_double(core, "Idle", 100 - busy);
    js_set_double(core, "TotalPercent", busy);
    js_set_double(core, "TotalTicks", busy / 100 * megahertz);
    return core;
}

Json *host_stats(const Agent *agent)
{
    g_auto(GStrv) before = read_times();
    cancel_pause(agent->stopping, STATS_WINDOW);
    g_auto(GStrv) after = read_times();

    Json *stats = js_parse("{\"CPU\":[],\"DeviceStats\":null}");
    const double megahertz = fingerprint_core_megahertz();
    double ticks = 0;
    for (size_t i = 0; before[i] && after[i]; i++)
        if (g_str_has_prefix(after[i], "cpu") && g_ascii_isdigit(after[i][strlen("cpu")]))
            ticks += json_object_get_double(js_member(
                js_append(js_member(stats, "CPU"), describe_core(before[i], after[i], megahertz)),
                "TotalTicks"));

    struct timespec uptime = {0};
    clock_gettime(CLOCK_BOOTTIME, &uptime);
    js_set_double(stats, "CPUTicksConsumed", ticks);
    js_set(stats, "AllocDirStats", describe_disk(agent->data_dir->allocs, "", ""));
    js_set(stats, "DiskStats", describe_disks(agent->data_dir->allocs));
    js_set(stats, "Memory", describe_memory());
    js_set_int(stats, "Timestamp", clock_now());
    js_set_int(stats, "Uptime", uptime.tv_sec);
    return stats;
}
