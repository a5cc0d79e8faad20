#include "model/task/task_env.h"

#include "base/json/text.h"
#include "model/job/constraint.h"
#include "model/job/job.h"

#include <inttypes.h>
#include <string.h>

/* Linux passes a program no longer argument or variable, and no more of them in all. */
enum { MAX_EXPANDED_BYTES = 128 << 10, MAX_INSERTED_BYTES = 6 << 20 };

char *address_with_port(const char *host, int64_t port)
{
    return g_strdup_printf(strchr(host, ':') ? "[%s]:%" PRId64 : "%s:%" PRId64, host, port);
}

static void put(Json *variables, const char *prefix, const char *suffix, const char *value)
{
    g_autofree char *name = g_strconcat(prefix, suffix, NULL);
    js_set_string(variables, g_strcanon(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_.", '_'),
                  value);
}

/* Nomad keeps the hyphens of these names. */
static void put_as_written(Json *variables, const char *prefix, const char *suffix,
                           const char *value)
{
    g_autofree char *name = g_strconcat(prefix, suffix, NULL);
    js_set_string(variables, g_strdelimit(name, "=", '_'), value);
}

static void put_number(Json *variables, const char *prefix, const char *suffix, int64_t number)
{
    g_autofree char *text = g_strdup_printf("%" PRId64, number);
    put(variables, prefix, suffix, text);
}

static void put_path(Json *variables, const char *name, const char *directory, const char *first,
                     const char *second)
{
    g_autofree char *path = g_build_filename(directory, first, second, NULL);
    js_set_string(variables, name, path);
}

static void put_ports(Json *variables, const Json *alloc)
{
    JS_EACH_ITEM (alloc_ports(alloc), port) {
        const char *label = js_string(port.value, "Label"), *host = js_string(port.value, "HostIP");
        const int64_t number = js_int(port.value, "Value"), to = js_int(port.value, "To");
        g_autofree char *address = address_with_port(host, number);
        g_autofree char *inner = g_strdup_printf("%" PRId64, to > 0 ? to : number);
        put(variables, "NOMAD_ADDR_", label, address);
        put_as_written(variables, "NOMAD_HOST_ADDR_", label, address);
        put(variables, "NOMAD_IP_", label, host);
        put_as_written(variables, "NOMAD_HOST_IP_", label, host);
        put_number(variables, "NOMAD_HOST_PORT_", label, number);
        put(variables, "NOMAD_PORT_", label, inner);
        put_as_written(variables, "NOMAD_ALLOC_PORT_", label, inner);
    }
}

static void put_meta_key(Json *variables, const Names *names, const char *key, const char *value)
{
    g_autofree char *upper = g_ascii_strup(key, -1);
    const char *const spellings[] = {upper, key};
    for (size_t i = 0; i < G_N_ELEMENTS(spellings); i++) {
        g_autofree char *name = task_env_expand(names, spellings[i]);
        put(variables, "NOMAD_META_", name, value);
    }
}

static void put_meta(Json *variables, const Json *owner, const Names *names)
{
    JS_EACH_MEMBER (js_member(owner, "Meta"), entry) {
        g_autofree char *value = task_env_expand(names, js_as_string(entry.value));
        put_meta_key(variables, names, entry.name, value);
    }
}

static void put_task(Json *variables, const Json *task, const char *directory)
{
    const char *name = js_string(task, "Name");
    js_set_string(variables, "NOMAD_TASK_NAME", name);
    put_path(variables, "NOMAD_TASK_DIR", directory, name, "local");
    put_path(variables, "NOMAD_SECRETS_DIR", directory, name, "secrets");
    put_number(variables, "NOMAD_CPU_LIMIT", "", js_int(js_member(task, "Resources"), "CPU"));
    put_number(variables, "NOMAD_MEMORY_LIMIT", "",
               js_int(js_member(task, "Resources"), "MemoryMB"));
}

Json *task_env_variables(const Json *alloc, const Json *task, const Json *node,
                         const char *directory)
{
    const Json *job = js_member(alloc, "Job");
    g_autofree char *short_id = g_strndup(js_string(alloc, "ID"), 8);
    const char *const plain[][2] = {{"NOMAD_ALLOC_ID", js_string(alloc, "ID")},
                                    {"NOMAD_SHORT_ALLOC_ID", short_id},
                                    {"NOMAD_ALLOC_NAME", js_string(alloc, "Name")},
                                    {"NOMAD_GROUP_NAME", js_string(alloc, "TaskGroup")},
                                    {"NOMAD_NAMESPACE", js_string(alloc, "Namespace")},
                                    {"NOMAD_JOB_ID", js_string(job, "ID")},
                                    {"NOMAD_JOB_NAME", js_string(job, "Name")},
                                    {"NOMAD_JOB_PARENT_ID", js_string(job, "ParentID")},
                                    {"NOMAD_REGION", js_string(job, "Region")},
                                    {"NOMAD_DC", js_string(node, "Datacenter")}};
    Json *variables = json_object_new_object();
    for (size_t i = 0; i < G_N_ELEMENTS(plain); i++)
        if (*plain[i][1])
            js_set_string(variables, plain[i][0], plain[i][1]);
    put_number(variables, "NOMAD_ALLOC_INDEX", "", alloc_number(alloc));
    put_path(variables, "NOMAD_ALLOC_DIR", directory, "alloc", NULL);
    put_ports(variables, alloc);
    if (task)
        put_task(variables, task, directory);

    g_autoptr(Json) without_meta = js_copy(variables);
    const Names names = {alloc, node, without_meta, .inserted = &(size_t){0}};
    JS_EACH_ITEM (js_member(js_member(job, "ParameterizedJob"), "MetaOptional"), key)
        put_meta_key(variables, &names, js_as_string(key.value), "");
    put_meta(variables, job, &names);
    put_meta(variables, alloc_group(alloc), &names);
    put_meta(variables, task, &names);
    return variables;
}

static const char *look_up_secret(const Names *names, const char *reference)
{
    g_auto(GStrv) parts = g_strsplit(reference, ".", 3);
    const Json *items = js_member(names->secrets, parts[1]);
    const char *value = parts[2] ? js_as_string(js_member(items, parts[2])) : NULL;
    if (!value || strstr(value, JS_NUL_STAND_IN))
        js_set_string(names->unmet, reference,
                      value   ? "its value has NUL, which no process can be given"
                      : items ? "that secret has no such key"
                              : "the task has no such secret block");
    return value;
}

const char *task_env_look_up(const Names *names, const char *name)
{
    if (names->unmet && g_str_has_prefix(name, "secret."))
        return look_up_secret(names, name);
    if (g_str_equal(name, "node.region"))
        return js_string(js_member(names->alloc, "Job"), "Region");
    const char *value = node_property(names->node, name);
    value = value ? value : js_as_string(js_member(names->variables, name));
    if (value || !g_str_has_prefix(name, "NOMAD_"))
        return value;
    g_autofree char *cleaned = g_strdelimit(g_strdup(name), "-", '_');
    return js_as_string(js_member(names->variables, cleaned));
}

/* A value that does not fit counts too, since measuring it takes time. */
bool task_env_append(const Names *names, GString *text, const char *name, const char *value)
{
    if (!value || (names->inserted && *names->inserted > MAX_INSERTED_BYTES))
        return false;
    const size_t size = strnlen(value, MAX_EXPANDED_BYTES);
    const char *excess = NULL;
    if (text->len + size >= MAX_EXPANDED_BYTES)
        excess = "its value takes the text over the limit of 128 KiB";
    if (names->inserted && (*names->inserted += size) > MAX_INSERTED_BYTES && !excess)
        excess = "its value takes the task's interpolation over the limit of 6 MiB";
    if (!excess)
        g_string_append(text, value);
    else if (names->unmet)
        js_set_string(names->unmet, name, excess);
    return !excess;
}

char *task_env_expand(const Names *names, const char *text)
{
    GString *out = g_string_new(NULL);
    for (const char *open; text && (open = strstr(text, "${"));) {
        const size_t length = strcspn(open + 2, "${}");
        g_autofree char *name = g_strndup(open + 2, length);
        const char *value = open[2 + length] == '}' ? task_env_look_up(names, name) : NULL;
        g_string_append_len(out, text, open - text);
        const bool is_replaced = task_env_append(names, out, name, value);
        g_string_append(out, is_replaced ? "" : "${");
        text = is_replaced ? open + length + 3 : open + 2;
    }
    return g_string_free(g_string_append(out, text ? text : ""), FALSE);
}

static void put_env(Json *environment, const Json *task, Names names, const Json *variables)
{
    names.variables = variables;
    JS_EACH_MEMBER (js_member(task, "Env"), entry) {
        g_autofree char *value = task_env_expand(&names, js_as_string(entry.value));
        put_as_written(environment, entry.name, "", value);
    }
}

static void put_all(Json *environment, const Json *variables)
{
    JS_EACH_MEMBER (variables, variable)
        js_set_string(environment, variable.name, js_as_string(variable.value));
}

/* In Nomad it is left to chance whether one entry of `env` sees another. Here it always does. */
void task_env_fill(const Names *names, const Json *task, Json *environment)
{
    put_all(environment, names->variables);
    g_autoptr(Json) known = json_object_new_object();
    Names first = *names;
    first.inserted = &(size_t){0};
    put_env(known, task, first, environment);
    put_all(known, environment);
    put_env(environment, task, *names, known);
}
