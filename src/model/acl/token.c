#include "model/acl/token.h"

#include "base/clock.h"
#include "base/text.h"
#include "model/schema/keys.h"
#include "model/schema/validation_errors.h"

#include <string.h>

enum { MAX_NAME_BYTES = 256, MAX_POLICIES = 256 };

/* What a Go client sends for a time that it has not set. */
#define ZERO_TIME "0001-01-01T00:00:00Z"

const char token_anonymous[] =
    "{\"AccessorID\":\"anonymous\",\"CreateIndex\":0,\"CreateTime\":\"" ZERO_TIME "\","
    "\"ExpirationTTL\":\"\",\"ExpirationTime\":null,\"Global\":false,\"Hash\":null,"
    "\"ModifyIndex\":0,\"Name\":\"Anonymous Token\",\"Policies\":[\"anonymous\"],\"Roles\":null,"
    "\"SecretID\":\"\",\"Type\":\"client\"}";

static bool read_ttl(Json *token, GError **error)
{
    Json *given = js_member(token, "ExpirationTTL");
    const char *text = js_as_string(given);
    int64_t ttl = 0;
    if (text ? *text && !duration_parse(text, &ttl) : given && !js_as_int(given, &ttl)) {
        g_autofree char *excerpt = text_excerpt(text ? text : js_text(given));
        return fail(error, ERR_INVALID,
                    "ExpirationTTL: invalid duration %s: expected one such as \"1h30m\", or whole "
                    "nanoseconds",
                    excerpt);
    }
    js_set(token, "ExpirationTTL", ttl ? json_object_new_int64(ttl) : NULL);
    return true;
}

static void read_expiration_time(Json *token)
{
    const char *text = js_string(token, "ExpirationTime");
    int64_t time = 0;
    const bool given = !g_str_equal(text, ZERO_TIME) && clock_parse(text, &time);
    js_set(token, "ExpirationTime", given ? json_object_new_int64(time) : NULL);
}

static void check_grants(const Json *token, ValidationErrors *faults)
{
    const Json *policies = js_member(token, "Policies");
    const bool has_grants = js_length(policies) || js_length(js_member(token, "Roles"));
    const bool client = g_str_equal(js_string(token, "Type"), "client");
    if (!client && !g_str_equal(js_string(token, "Type"), "management"))
        validation_errors_add(faults, "token type must be client or management");
    else if (client && !has_grants)
        validation_errors_add(faults, "client token missing policies or roles");
    else if (!client && has_grants)
        validation_errors_add(faults,
                              "management token cannot be associated with policies or roles");

    if (js_length(policies) > MAX_POLICIES)
        validation_errors_add(faults, "more than the limit of %d policies", MAX_POLICIES);
    JS_EACH_ITEM (policies, name) {
        if (strlen(js_as_string(name.value)) > KEY_MAX_NAME) {
            validation_errors_add(faults, "Policies[%zu] is longer than %d", name.position,
                                  KEY_MAX_NAME);
            break;
        }
    }
}

static void add_bound(ValidationErrors *faults, const char *side, int64_t bound, int64_t lifetime)
{
    g_autofree char *allowed = duration_format(bound);
    g_autofree char *asked = duration_format(lifetime);
    validation_errors_add(faults, "expiration time cannot be %s than %s in the future (was %s)",
                          side, allowed, asked);
}

static void check_lifetime(const Json *token, TokenLifetimes lifetimes, int64_t now,
                           ValidationErrors *faults)
{
    int64_t lifetime = js_int(token, "ExpirationTTL");
    if (lifetime < 0) {
        g_autofree char *ttl = duration_format(lifetime);
        validation_errors_add(faults, "token expiration TTL '%s' should not be negative", ttl);
    }

    if (js_member(token, "ExpirationTime"))
        lifetime = MAX(js_int(token, "ExpirationTime"), INT64_MIN + now) - now;
    else if (!lifetime)
        return;

    if (lifetime < 0)
        validation_errors_add(faults, "expiration time cannot be before create time");
    if (lifetime < lifetimes.least)
        add_bound(faults, "less", lifetimes.least, lifetime);
    if (lifetime > lifetimes.most)
        add_bound(faults, "more", lifetimes.most, lifetime);
}

static bool check_no_roles(const Json *token, GError **error)
{
    const Json *role = js_item(js_member(token, "Roles"), 0);
    if (!role)
        return true;
    g_autofree char *name =
        text_bare_excerpt(js_string(role, *js_string(role, "ID") ? "ID" : "Name"));
    return fail(error, ERR_INVALID, "cannot find role %s: allocd does not support ACL roles", name);
}

bool token_normalize(Json *token, TokenLifetimes lifetimes, int64_t now, GError **error)
{
    if (!key_check_id(token, "AccessorID", error) || !read_ttl(token, error))
        return false;
    read_expiration_time(token);

    g_auto(ValidationErrors) faults = {0};
    if (strlen(js_string(token, "Name")) > MAX_NAME_BYTES)
        validation_errors_add(&faults, "token name too long");
    check_grants(token, &faults);
    if (!*js_string(token, "AccessorID"))
        check_lifetime(token, lifetimes, now, &faults);
    return validation_errors_none(&faults, "token 0 invalid", error) &&
           check_no_roles(token, error);
}

static void format_time(Json *token, const char *name)
{
    if (!js_member(token, name))
        return;
    g_autofree char *text = clock_format(js_int(token, name));
    js_set_string(token, name, text);
}

void token_format_times(Json *token)
{
    format_time(token, "CreateTime");
    format_time(token, "ExpirationTime");
}

void token_make_whole(Json *token, const char *secret)
{
    const int64_t ttl = js_int(token, "ExpirationTTL");
    g_autofree char *text = duration_format(ttl);
    js_set_string(token, "ExpirationTTL", ttl ? text : "");
    js_set_string(token, "SecretID", secret);
}

void token_make_stub(Json *token)
{
    js_remove(token, "ExpirationTTL");
}
