/* What is wrong with the services of a group or a task, and with their checks. */
#include "base/clock.h"
#include "base/text.h"
#include "model/job/job.h"
#include "model/job/steps.h"

#include <string.h>

enum { MAX_SERVICE_NAME = 63 };

static bool is_port(const JobPart *part, const char *label)
{
    return strstr(label, "${") || group_port(part->group, label) ||
           g_ascii_string_to_unsigned(label, 10, 1, UINT16_MAX, NULL, NULL);
}

static bool is_token(const char *text)
{
    static const char allowed[] = G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "!#$%&'*+-.^_`|~";
    return *text && !text[strspn(text, allowed)];
}

static const char *fault_in_http(const Json *check)
{
    const char *protocol = js_string(check, "Protocol"), *method = js_string(check, "Method");
    if (!*js_string(check, "Path") || g_uri_peek_scheme(js_string(check, "Path")))
        return "an http check needs a path, and not a whole URL";
    if (*protocol && g_ascii_strcasecmp(protocol, "http") != 0 &&
        g_ascii_strcasecmp(protocol, "https") != 0)
        return "protocol must be http or https";
    if (*method && !is_token(method))
        return "method is not an HTTP method";
    JS_EACH_MEMBER (js_member(check, "Header"), header)
        if (!is_token(header.name))
            return "a header's name is not valid in HTTP";
    return NULL;
}

static const char *fault_in_check(const JobPart *part, const Json *service, const Json *check)
{
    const char *on_update = js_string(check, "OnUpdate"), *own = js_string(check, "PortLabel");
    if (MIN(js_int(check, "Interval"), js_int(check, "Timeout")) < SECOND ||
        MAX(js_int(check, "Interval"), js_int(check, "Timeout")) > 24 * HOUR)
        return "interval and timeout must be between 1s and 24h";
    if (!g_str_equal(on_update, "require_healthy") && !g_str_equal(on_update, "ignore"))
        return "on_update must be require_healthy or ignore";
    if (!is_port(part, *own ? own : js_string(service, "PortLabel")))
        return "it needs the label of a port in the group's network";
    if (!*js_string(check, "Type"))
        return "it needs a type";
    return g_str_equal(js_string(check, "Type"), "http") ? fault_in_http(check) : NULL;
}

static bool is_service_name(const char *name)
{
    const size_t length = strlen(name);
    if (strstr(name, "${"))
        return length <= (size_t)4 * MAX_SERVICE_NAME;
    return length <= MAX_SERVICE_NAME && g_ascii_isalnum(name[0]) &&
           g_ascii_isalnum(name[length - 1]) &&
           !name[strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-")];
}

void job_validate_services(const JobPart *part)
{
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    JS_EACH_ITEM (js_member(part->self, "Services"), service) {
        const char *name = js_string(service.value, "Name");
        const char *label = js_string(service.value, "PortLabel");
        g_autofree char *excerpt = text_excerpt(name), *port = text_excerpt(label);
        if (!is_service_name(name))
            part_fault(part, "service %s: a name is 1 to %d letters, digits and inner hyphens",
                       excerpt, MAX_SERVICE_NAME);
        if (*label && !is_port(part, label))
            part_fault(part, "service %s: the group's network has no port %s", excerpt, port);
        if (!g_hash_table_add(seen, g_strconcat(name, "/", label, NULL)))
            part_fault(part, "service %s is defined twice on port %s", excerpt, port);

        JS_EACH_ITEM (js_member(service.value, "Checks"), check) {
            const char *fault = fault_in_check(part, service.value, check.value);
            if (fault)
                part_fault(part, "service %s, check %zu: %s", excerpt, check.position + 1, fault);
        }
    }
}
