#include "agent/identity/manager.h"

#include "agent/identity/signer.h"
#include "base/clock.h"
#include "base/crypto/secret.h"
#include "model/identity/signed_token.h"

#define LEAST_PAUSE (100 * MILLISECOND)
#define MOST_PAUSE MINUTE
#define MOST_PAUSE_WITHOUT_TOKEN (4 * SECOND)

typedef struct {
    Json *name;
    Secret *token;
    char *key_id; /* of the key that signed it; may be NULL */
    bool is_revoked;
    int64_t issued_at, expires_at; /* the second is INT64_MAX for never */
    int64_t due;
    int64_t generation;
    int failures;
    char *rejection;
} Entry;

struct IdentityWatch {
    const Entry *entry;
    int64_t seen;
};

struct IdentityManager {
    GHashTable *by_key;
    GPtrArray *entries, *watches;
    ManagerPorts ports;
    GRand *chance;
    bool is_waiting, is_shut;
};

static void free_entry(void *data)
{
    Entry *entry = data;
    json_object_put(entry->name);
    secret_free(entry->token);
    g_free(entry->key_id);
    g_free(entry->rejection);
    g_free(entry);
}

/* The span, plus a random part of up to a tenth of it. */
static int64_t jittered(const IdentityManager *manager, int64_t span)
{
    return span + (int64_t)(g_rand_double(manager->chance) * (double)span / 10);
}

static void accept_token(const IdentityManager *manager, Entry *entry, const Json *result)
{
    secret_free(entry->token);
    g_clear_pointer(&entry->rejection, g_free);
    entry->token = g_strdup(js_string(result, "JWT"));
    g_free(entry->key_id);
    entry->key_id = token_signer_id(entry->token);
    entry->is_revoked = false;
    entry->issued_at = js_int(result, "IssuedAt");
    entry->expires_at = js_int(result, "Expiration") ? js_int(result, "Expiration") : INT64_MAX;
    entry->due =
        entry->expires_at == INT64_MAX
            ? INT64_MAX
            : entry->issued_at + jittered(manager, (entry->expires_at - entry->issued_at) / 2);
    entry->generation++;
    entry->failures = 0;
}

/* The times in a token are the server's, and its clock may be ahead of ours or behind. */
static void allow_for_skew(Entry *entry, int64_t now)
{
    if (entry->expires_at == INT64_MAX)
        return;
    const int64_t lead = entry->issued_at - now;
    entry->due =
        lead > 0 ? entry->due - lead : MAX(entry->due, now + (entry->expires_at - now) / 4);
}

static bool is_valid(const Entry *entry, int64_t now)
{
    return entry->token && !entry->is_revoked && now < entry->expires_at;
}

static void back_off(const IdentityManager *manager, Entry *entry, const char *rejection,
                     int64_t now)
{
    const int64_t left = is_valid(entry, now) ? entry->expires_at - now : 0;
    entry->failures = MIN(entry->failures + 1, 20);
    const int64_t doubled = LEAST_PAUSE << entry->failures;
    const int64_t most = left > 0 ? MIN(left / 3, MOST_PAUSE) : MOST_PAUSE_WITHOUT_TOKEN;
    entry->due = now + jittered(manager, MAX(MIN(doubled, most), LEAST_PAUSE));
    g_free(entry->rejection);
    entry->rejection = g_strdup(rejection);
}

IdentityManager *manager_new(Json *names, const Json *saved, ManagerPorts ports, guint32 seed)
{
    IdentityManager *manager = g_new(IdentityManager, 1);
    *manager = (IdentityManager){g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                                 g_ptr_array_new_with_free_func(free_entry),
                                 g_ptr_array_new_with_free_func(g_free), ports,
                                 g_rand_new_with_seed(seed)};
    JS_EACH_ITEM (names, name) {
        g_autofree char *key = signer_key_of(name.value);
        if (g_hash_table_contains(manager->by_key, key))
            continue;
        Entry *entry = g_new0(Entry, 1);
        entry->name = js_copy(name.value);
        if (*js_string(js_member(saved, key), "JWT"))
            accept_token(manager, entry, js_member(saved, key));
        g_ptr_array_add(manager->entries, entry);
        g_hash_table_insert(manager->by_key, g_steal_pointer(&key), entry);
    }
    return manager;
}

void manager_free(IdentityManager *manager)
{
    g_ptr_array_unref(manager->watches);
    g_hash_table_unref(manager->by_key);
    g_ptr_array_unref(manager->entries);
    g_rand_free(manager->chance);
    g_free(manager);
}

int64_t manager_run(IdentityManager *manager, int64_t now)
{
    if (manager->is_waiting || manager->is_shut || !manager->entries->len)
        return INT64_MAX;
    g_autoptr(Json) names = json_object_new_array();
    int64_t next = INT64_MAX;
    for (guint i = 0; i < manager->entries->len; i++) {
        const Entry *entry = manager->entries->pdata[i];
        if (entry->due <= now && js_length(names) < SIGNER_MOST_NAMES)
            js_append(names, json_object_get(entry->name));
        next = MIN(next, entry->due);
    }
    if (!js_length(names))
        return next;
    manager->is_waiting = true;
    manager->ports.sign(manager->ports.data, names);
    return INT64_MAX;
}

static void save(const IdentityManager *manager)
{
    g_autoptr(Json) tokens = json_object_new_object();
    for (guint i = 0; i < manager->entries->len; i++) {
        const Entry *entry = manager->entries->pdata[i];
        g_autofree char *key = signer_key_of(entry->name);
        Json *saved = js_set(tokens, key, json_object_new_object());
        js_set_string(saved, "JWT", entry->token ? entry->token : "");
        js_set_int(saved, "IssuedAt", entry->issued_at);
        js_set_int(saved, "Expiration", entry->expires_at == INT64_MAX ? 0 : entry->expires_at);
    }
    manager->ports.save(manager->ports.data, tokens);
}

void manager_receive(IdentityManager *manager, const Json *results, int64_t now)
{
    bool has_news = false;
    manager->is_waiting = false;
    JS_EACH_ITEM (manager->is_shut ? NULL : results, result) {
        g_autofree char *key = signer_key_of(result.value);
        Entry *entry = g_hash_table_lookup(manager->by_key, key);
        const int64_t expiry = js_int(result.value, "Expiration");
        if (!entry)
            continue;
        if (js_has(result.value, "Rejection")) {
            back_off(manager, entry, js_string(result.value, "Rejection"), now);
        } else if (expiry && expiry <= now) {
            back_off(manager, entry, "it had expired when it came; do the clocks agree?", now);
        } else {
            accept_token(manager, entry, result.value);
            allow_for_skew(entry, now);
            has_news = true;
        }
    }
    if (has_news)
        save(manager);
}

void manager_add_signing_keys(const IdentityManager *manager, Json *ids)
{
    for (guint i = 0; i < manager->entries->len && !manager->is_shut; i++) {
        const Entry *entry = manager->entries->pdata[i];
        if (entry->key_id)
            js_set_bool(ids, entry->key_id, true);
    }
}

bool manager_revoke(IdentityManager *manager, const Json *ids)
{
    bool has_revoked = false;
    for (guint i = 0; i < manager->entries->len && !manager->is_shut; i++) {
        Entry *entry = manager->entries->pdata[i];
        if (entry->is_revoked || !entry->key_id || !js_has(ids, entry->key_id))
            continue;
        entry->is_revoked = has_revoked = true;
        entry->due = 0;
        entry->failures = 0;
    }
    return has_revoked;
}

bool manager_is_ready(const IdentityManager *manager, int64_t now)
{
    for (guint i = 0; i < manager->entries->len; i++)
        if (!is_valid(manager->entries->pdata[i], now))
            return false;
    return true;
}

const char *manager_get(const IdentityManager *manager, const char *key)
{
    const Entry *entry = g_hash_table_lookup(manager->by_key, key);
    return entry ? entry->token : NULL;
}

char *manager_rejections(const IdentityManager *manager)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (guint i = 0; i < manager->entries->len; i++) {
        const Entry *entry = manager->entries->pdata[i];
        const char *service = js_string(entry->name, "Service");
        if (entry->rejection)
            g_string_append_printf(text, "%sIdentity[%s] of %s: %s", text->len ? "; " : "",
                                   js_string(entry->name, "Identity"),
                                   *service ? service : js_string(entry->name, "Task"),
                                   entry->rejection);
    }
    return text->len ? g_strdup(text->str) : NULL;
}

void manager_shutdown(IdentityManager *manager)
{
    manager->is_shut = true;
}

IdentityWatch *manager_watch(IdentityManager *manager, const char *key)
{
    const IdentityWatch watch = {g_hash_table_lookup(manager->by_key, key)};
    if (!watch.entry)
        return NULL;
    g_ptr_array_add(manager->watches, g_memdup2(&watch, sizeof watch));
    return manager->watches->pdata[manager->watches->len - 1];
}

const char *watch_take(IdentityWatch *watch)
{
    if (watch->seen == watch->entry->generation)
        return NULL;
    watch->seen = watch->entry->generation;
    return watch->entry->token;
}
