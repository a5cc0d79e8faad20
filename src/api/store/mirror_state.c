#include "api/store/mirror_state.h"

#include "base/clock.h"
#include "base/json/tree.h"

#include <netdb.h>
#include <stdatomic.h>
#include <string.h>

#define MOST_LAG (5 * SECOND)
#define RESOLVE_EVERY (5 * SECOND)

/* At this many the set starts over. Forgetting a token costs one query. */
enum { MOST_NOMAD_TOKENS = 50000 };

struct MirrorState {
    const char *presumed_address;
    _Atomic int64_t contact_at; /* by clock_steady */
    atomic_int answerer;
    atomic_bool is_mirror, is_known, owns_anonymous;
    _Atomic int64_t tokens_index, resolved_at;

    GMutex lock; /* for the rest */
    char *address, *numeric_address, *region;
    GHashTable *own_tokens, *nomad_tokens; /* their digests */
};

MirrorState *mirror_state_new(const char *presumed_address)
{
    MirrorState *mirror = g_new0(MirrorState, 1);
    mirror->presumed_address = presumed_address;
    mirror->own_tokens = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    mirror->nomad_tokens = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_mutex_init(&mirror->lock);
    return mirror;
}

void mirror_state_free(MirrorState *mirror)
{
    g_mutex_clear(&mirror->lock);
    g_hash_table_unref(mirror->own_tokens);
    g_hash_table_unref(mirror->nomad_tokens);
    g_free(mirror->address);
    g_free(mirror->numeric_address);
    g_free(mirror->region);
    g_free(mirror);
}

static char *copy_of(MirrorState *mirror, char *const *member)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&mirror->lock);
    return g_strdup(*member);
}

static void replace(MirrorState *mirror, char **member, const char *value)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&mirror->lock);
    g_free(*member);
    *member = g_strdup(value);
}

static char *resolve(const char *address)
{
    g_autoptr(GUri) uri = g_uri_parse(address, G_URI_FLAGS_ENCODED, NULL);
    struct addrinfo *found = NULL;
    if (!uri ||
        getaddrinfo(g_uri_get_host(uri), NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM},
                    &found) ||
        !found)
        return NULL;
    const struct addrinfo *chosen = found;
    for (const struct addrinfo *each = found; each && chosen->ai_family != AF_INET;
         each = each->ai_next)
        chosen = each->ai_family == AF_INET ? each : chosen;
    char host[NI_MAXHOST] = "";
    getnameinfo(chosen->ai_addr, chosen->ai_addrlen, host, sizeof host, NULL, 0, NI_NUMERICHOST);
    freeaddrinfo(found);

    g_autofree char *path = g_strdup(g_uri_get_path(uri));
    while (g_str_has_suffix(path, "/"))
        path[strlen(path) - 1] = '\0';
    return g_uri_join(G_URI_FLAGS_ENCODED, g_uri_get_scheme(uri), NULL, host, g_uri_get_port(uri),
                      path, NULL, NULL);
}

/* A name that no longer resolves keeps its last address. */
static void set_address(MirrorState *mirror, const char *address)
{
    g_autofree char *before = mirror_state_address(mirror);
    const bool is_new = g_strcmp0(before, address) != 0;
    if (is_new || clock_steady() > mirror->resolved_at + RESOLVE_EVERY) {
        mirror->resolved_at = clock_steady();
        g_autofree char *numeric = address ? resolve(address) : NULL;
        if (numeric || is_new)
            replace(mirror, &mirror->numeric_address, numeric);
        replace(mirror, &mirror->address, address);
    }
    mirror->is_mirror = address != NULL;
}

static void set_own_tokens(MirrorState *mirror, const Rows *row)
{
    g_autoptr(Json) digests = js_parse(rows_text(row, 0, "tokens"));
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&mirror->lock);
    if (!digests || rows_int(row, 0, "tokens_index") < mirror->tokens_index)
        return;
    g_hash_table_remove_all(mirror->own_tokens);
    JS_EACH_ITEM (digests, digest)
        g_hash_table_add(mirror->own_tokens, g_strdup(js_as_string(digest.value)));
    mirror->tokens_index = rows_int(row, 0, "tokens_index");
}

bool mirror_state_refresh(MirrorState *mirror, Db *db, GError **error)
{
    g_autoptr(Rows) row =
        db_call(db, "api.mirror_state", DB_ARGS(DB_INT(mirror->tokens_index)), error);
    if (!row) {
        g_autofree char *address = mirror_state_address(mirror);
        mirror->answerer = 0;
        mirror->tokens_index = 0; /* it may come back restored */
        set_address(mirror, mirror->is_known ? address : mirror->presumed_address);
        return false;
    }
    mirror->is_known = true;
    mirror->contact_at = clock_steady() - rows_int(row, 0, "lag");
    mirror->answerer = (int)rows_int(row, 0, "answerer");
    mirror->owns_anonymous = rows_bool(row, 0, "owns_anonymous");
    set_own_tokens(mirror, row);
    replace(mirror, &mirror->region, rows_text(row, 0, "region"));
    set_address(mirror, rows_text(row, 0, "address"));
    return true;
}

bool mirror_state_is_mirror(const MirrorState *mirror)
{
    return mirror->is_mirror;
}

MirrorStatus mirror_state_status(const MirrorState *mirror)
{
    if (!mirror->is_mirror)
        return (MirrorStatus){0};
    const int64_t lag = MAX(clock_steady() - mirror->contact_at, 0);
    const int answerer = mirror->answerer;
    return (MirrorStatus){lag, answerer, !answerer || lag > MOST_LAG};
}

char *mirror_state_address(MirrorState *mirror)
{
    return copy_of(mirror, &mirror->address);
}

char *mirror_state_numeric_address(MirrorState *mirror)
{
    return copy_of(mirror, &mirror->numeric_address);
}

char *mirror_state_region(MirrorState *mirror)
{
    return copy_of(mirror, &mirror->region);
}

TokenIssuer mirror_state_issuer(MirrorState *mirror, const Secret *token)
{
    if (!token)
        return mirror->owns_anonymous ? ISSUER_ALLOCD : ISSUER_NOMAD;
    const Digest digest = digest_of(token, strlen(token));
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&mirror->lock);
    return g_hash_table_contains(mirror->own_tokens, digest.hex)     ? ISSUER_ALLOCD
           : g_hash_table_contains(mirror->nomad_tokens, digest.hex) ? ISSUER_NOMAD
                                                                     : ISSUER_UNKNOWN;
}

void mirror_state_note_issuer(MirrorState *mirror, const Secret *token, bool is_own)
{
    const Digest digest = digest_of(token, strlen(token));
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&mirror->lock);
    if (g_hash_table_size(mirror->nomad_tokens) >= MOST_NOMAD_TOKENS)
        g_hash_table_remove_all(mirror->nomad_tokens);
    g_hash_table_add(is_own ? mirror->own_tokens : mirror->nomad_tokens, g_strdup(digest.hex));
}
