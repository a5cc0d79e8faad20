#include "model/alloc/declared_services.h"

#include "base/crypto/secret.h"
#include "model/job/job.h"
#include "model/task/task_env.h"

#include <string.h>

enum { CHECK_ID_LENGTH = 32, MAX_NAME_CHARACTERS = 255 };

static void set_expanded(Json *record, const char *name, const Names *names, const char *text)
{
    g_autofree char *value = task_env_expand(names, text);
    js_set_string(record, name, value);
}

/* Sets Address and Port. */
static void locate(Json *place, const Names *names, const Json *service, const char *port_label)
{
    g_autofree char *label = task_env_expand(names, port_label);
    js_set_string(place, "Address", "");
    js_set_int(place, "Port", CLAMP(g_ascii_strtoll(label, NULL, 10), 0, UINT16_MAX));
    JS_EACH_ITEM (alloc_ports(names->alloc), port) {
        if (g_str_equal(js_string(port.value, "Label"), label)) {
            js_set_string(place, "Address", js_string(port.value, "HostIP"));
            js_set_int(place, "Port", js_int(port.value, "Value"));
        }
    }
    if (*js_string(service, "Address"))
        set_expanded(place, "Address", names, js_string(service, "Address"));
}

static Json *registration(const Names *names, const Json *service, const Json *task)
{
    g_autofree char *whole = task_env_expand(names, js_string(service, "Name"));
    g_autofree char *name =
        g_utf8_substring(whole, 0, MIN(g_utf8_strlen(whole, -1), MAX_NAME_CHARACTERS));
    g_autofree char *id = g_strdup_printf(
        "_nomad-task-%s-%s%s-%s-%.200s", js_string(names->alloc, "ID"), task ? "" : "group-",
        task ? js_string(task, "Name") : js_string(names->alloc, "TaskGroup"), name,
        js_string(service, "PortLabel"));

    Json *record = json_object_new_object();
    g_autofree char *valid_id = g_utf8_make_valid(id, -1);
    js_set_string(record, "ID", valid_id);
    js_set_string(record, "ServiceName", *name ? name : js_string(service, "Name"));
    locate(record, names, service, js_string(service, "PortLabel"));
    Json *tags = js_set(record, "Tags", json_object_new_array());
    JS_EACH_ITEM (js_member(service, "Tags"), tag) {
        g_autofree char *text = task_env_expand(names, js_as_string(tag.value));
        js_append(tags, json_object_new_string(text));
    }
    return record;
}

static Json *first_result(const Names *names, const Json *check, const Json *registered,
                          size_t position)
{
    g_autofree char *key = g_strdup_printf("%s/%zu", js_string(registered, "ID"), position);
    const Digest digest = digest_of(key, strlen(key));
    g_autofree char *id = g_ascii_strdown(digest.hex, CHECK_ID_LENGTH);

    Json *result = js_parse("{\"Status\":\"pending\",\"Output\":\"nomad: waiting to run\"}");
    js_set_string(result, "ID", id);
    set_expanded(result, "Check", names, js_string(check, "Name"));
    js_set_string(result, "Group", js_string(names->alloc, "Name"));
    js_set_string(result, "Service", js_string(registered, "ServiceName"));
    js_set_string(result, "Mode",
                  g_str_equal(js_string(check, "OnUpdate"), "ignore") ? "readiness"
                                                                      : "healthiness");
    if (*js_string(check, "TaskName"))
        js_set_string(result, "Task", js_string(check, "TaskName"));
    return result;
}

static Json *probe(const Names *names, const Json *service, Json *check)
{
    const char *own_port = js_string(check, "PortLabel");
    g_autoptr(Json) place = json_object_new_object();
    locate(place, names, service, *own_port ? own_port : js_string(service, "PortLabel"));
    const char *host = js_string(place, "Address"); /* a port given as a number has none */
    g_autofree char *address = address_with_port(*host ? host : "127.0.0.1", js_int(place, "Port"));
    g_autofree char *path = task_env_expand(names, js_string(check, "Path"));
    const bool secure = !g_ascii_strcasecmp(js_string(check, "Protocol"), "https");
    g_autofree char *url =
        g_strconcat(secure ? "https://" : "http://", address, *path == '/' ? "" : "/", path, NULL);

    Json *made = js_copy(check);
    js_set_string(made, "URL", url);
    set_expanded(made, "Body", names, js_string(check, "Body"));
    Json *headers = js_set(made, "Headers", json_object_new_array());
    JS_EACH_MEMBER (js_member(check, "Header"), header) {
        JS_EACH_ITEM (header.value, item) {
            g_autofree char *value = task_env_expand(names, js_as_string(item.value));
            g_autofree char *line = g_strconcat(header.name, ": ", value, NULL);
            js_append(headers, json_object_new_string(line));
        }
    }
    return made;
}

static void add_services(Json *list, Names names, const Json *task, const char *directory)
{
    const Json *services = js_member(task ? task : alloc_group(names.alloc), "Services");
    if (!services)
        return;
    g_autoptr(Json) own = task_env_variables(names.alloc, task, names.node, directory);
    g_autoptr(Json) variables = json_object_new_object();
    names.variables = own;
    task_env_fill(&names, task, variables);
    names.variables = variables;

    JS_EACH_ITEM (services, service) {
        Json *entry = js_append(list, json_object_new_object());
        js_set_string(entry, "Task", js_string(task, "Name"));
        const Json *registered =
            js_set(entry, "Registration", registration(&names, service.value, task));
        js_set(entry, "Identity", js_copy(js_member(service.value, "Identity")));
        Json *checks = js_set(entry, "Checks", json_object_new_array());
        JS_EACH_ITEM (js_member(service.value, "Checks"), check)
            js_set(js_append(checks, probe(&names, service.value, check.value)), "Result",
                   first_result(&names, check.value, registered, check.position));
    }
}

Json *alloc_services(const Json *alloc, const Json *node, const char *directory)
{
    Json *list = json_object_new_array();
    const Names names = {alloc, node, .inserted = &(size_t){0}};
    add_services(list, names, NULL, directory);
    JS_EACH_ITEM (js_member(alloc_group(alloc), "Tasks"), task)
        add_services(list, names, task.value, directory);
    return list;
}
