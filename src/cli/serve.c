#include "api/background/maintenance.h"
#include "api/background/scheduler.h"
#include "api/proxy/to_nomad.h"
#include "api/router.h"
#include "base/clock.h"
#include "base/config/key_values.h"
#include "base/os/unix_socket.h"
#include "cli/command.h"
#include "cli/nomad_tls.h"
#include "http/reply_memory.h"
#include "worker/worker.h"

#include <string.h>

#define CENTURY (HOUR * 24 * 365 * 100)

/* The bounds of each memo of tokens. */
enum { MEMO_ENTRIES = 20000, MEMO_BYTES = 32 << 20 };

static Fd open_socket(const char *path, GError **error)
{
    const Fd inherited = unix_socket_inherited();
    if (inherited >= 0)
        return inherited;
    if (path)
        return unix_socket_listen(path, SOCK_STREAM, error);
    fail_usage(error, "give --socket, or set ALLOCD_SOCKET");
    return -1;
}

static Secret *read_identity_secret(const char *path, GError **error)
{
    enum { LEAST_BYTES = 32, MOST_BYTES = 4096 };
    g_autoptr(Secret) secret = file_read_text(path, MOST_BYTES, error);
    if (!secret || strlen(g_strstrip(secret)) >= LEAST_BYTES)
        return g_steal_pointer(&secret);
    fail(error, ERR_INVALID, "the secret in %s is shorter than %d bytes", path, LEAST_BYTES);
    return NULL;
}

static bool serve(const Settings *settings, GError **error)
{
    const char *key_file = settings_text(settings, "key-file");
    g_autoptr(SharedKey) key = key_file ? shared_key_load(key_file, error) : NULL;
    if (key_file && !key)
        return false;

    const char *secret_file = settings_text(settings, "identity-secret-file");
    g_autoptr(Secret) secret = secret_file ? read_identity_secret(secret_file, error) : NULL;
    if (secret_file && !secret)
        return false;
    const char *issuer = settings_text(settings, "oidc-issuer");
    if (issuer && !client_check_address(issuer, error))
        return fail_within(error, "oidc-issuer");
    const char *nomad = settings_text(settings, "mirror");
    if (nomad && !client_check_address(nomad, error))
        return fail_within(error, "mirror");
    g_autoptr(Json) claims = key_values_parse(settings_text(settings, "vault-claims"), NULL, error);
    if (!claims)
        return fail_within(error, "vault-claims");

    const size_t eighth_of_cache = ((size_t)settings_number(settings, "cache-size") << 20) / 8;
    g_autoptr(FragmentCache) fragments = fragment_cache_new(4 * eighth_of_cache);
    g_autoptr(AllocOrder) order = alloc_order_new(eighth_of_cache);
    /* The order keeps to its share by itself. */
    reply_memory_set_bound(7 * eighth_of_cache, (size_t)settings_number(settings, "reply-memory")
                                                    << 20);
    g_autoptr(MirrorState) mirror = mirror_state_new(nomad);
    g_autoptr(Scheduler) scheduler = scheduler_new();
    g_autoptr(Memo) verified_identities = memo_new(MEMO_ENTRIES, MEMO_BYTES);
    g_autoptr(Memo) nomad_tokens = memo_new(MEMO_ENTRIES, MEMO_BYTES);
    const ApiOptions api = {.nomad_tls = nomad_tls(),
                            .fragments = fragments,
                            .order = order,
                            .mirror = mirror,
                            .scheduler = scheduler,
                            .verified_identities = verified_identities,
                            .nomad_tokens = nomad_tokens,
                            .retention = settings_number(settings, "history-retention"),
                            .identities = {issuer, claims},
                            .identity_secret = secret,
                            .key_rotation = settings_number(settings, "identity-key-rotation"),
                            .key = key,
                            .heartbeat_ttl = settings_number(settings, "heartbeat-ttl"),
                            .collect_after = settings_number(settings, "collect-after"),
                            .region = settings_text(settings, "region"),
                            .token_lifetimes = {settings_number(settings, "token-min-ttl"),
                                                settings_number(settings, "token-max-ttl")}};
    if (api.token_lifetimes.least > api.token_lifetimes.most)
        return fail_usage(error, "token-min-ttl (%s) is longer than token-max-ttl (%s)",
                          settings_text(settings, "token-min-ttl"),
                          settings_text(settings, "token-max-ttl"));

    g_auto(Fd) socket = open_socket(settings_text(settings, "socket"), error);
    if (socket < 0)
        return false;

    const Application application = {
        &api,     api_classify,    api_run, maintenance_check, api_mirror_status, maintenance_work,
        api_hear, to_nomad_at_once};
    const WorkerOptions options = {
        .socket = socket,
        .listen_database = settings_text(settings, "listen-database"),
        .replica = settings_text(settings, "replica"),
        .limits = {3 * eighth_of_cache, (int)settings_number(settings, "max-waiters")},
        .threads = (int)settings_number(settings, "threads"),
        .database = settings_text(settings, "database"),
        .database_timeout = settings_number(settings, "database-timeout")};
    return worker_run(&application, &options, error);
}

const Command serve_command = {
    .usage =
        {.name = "serve",
         .summary = "Run a FastCGI worker",
         .settings =
             (const Setting[]){
                 DATABASE_SETTING,
                 {"socket", SETTING_TEXT, "PATH",
                  "The unix socket to listen on, unless one is passed in"},
                 KEY_FILE_SETTING,
                 {"listen-database", SETTING_TEXT, "STRING",
                  "A direct connection string, if --database names a pooler"},
                 {"replica", SETTING_TEXT, "STRING",
                  "The connection string of a standby, for stale reads"},
                 {"cache-size", SETTING_NUMBER, "MB",
                  "How much this worker keeps of replies and lists", "256", 0, 1 << 20},
                 {"reply-memory", SETTING_NUMBER, "MB",
                  "How much more this worker may hold for replies under way", "768", 8, 1 << 20},
                 {"max-waiters", SETTING_NUMBER, "N",
                  "How many requests of one token may wait in this worker", "16384", 1, 1 << 24},
                 {"history-retention", SETTING_DURATION, "TIME",
                  "How long history and the audit trail are kept", "2160h", SECOND, CENTURY},
                 {"threads", SETTING_NUMBER, "N",
                  "Threads for handlers, a database connection each", "4", 3, 64},
                 {"database-timeout", SETTING_DURATION, "TIME",
                  "How long to wait for the database's answer", "10s", 5 * SECOND, MINUTE},
                 {"region", SETTING_TEXT, "NAME", "The region that this allocd is", "global"},
                 {"mirror", SETTING_TEXT, "URL",
                  "The Nomad to forward to, if the database is down when the worker starts"},
                 {"token-min-ttl", SETTING_DURATION, "TIME",
                  "The shortest life of a token that expires", "1m", SECOND, CENTURY},
                 {"token-max-ttl", SETTING_DURATION, "TIME",
                  "The longest life of a token that expires", "24h", SECOND, CENTURY},
                 {"heartbeat-ttl", SETTING_DURATION, "TIME",
                  "How long a node may be silent before it is down", "15s", 2 * SECOND, 24 * HOUR},
                 {"collect-after", SETTING_DURATION, "TIME",
                  "How long what has finished stays in the API", "4h", SECOND, CENTURY},
                 {"oidc-issuer", SETTING_TEXT, "URL",
                  "The issuer that identities claim, and where others find their keys"},
                 {"identity-secret-file", SETTING_TEXT, "FILE",
                  "Sign identities with HS256 and this secret, in place of RS256"},
                 {"identity-key-rotation", SETTING_DURATION, "TIME",
                  "How long a key signs identities before the next one does", "720h", 2 * SECOND,
                  CENTURY},
                 {"vault-claims", SETTING_TEXT, "CLUSTER.CLAIM=VALUE,...",
                  "Extra claims for the identities that log in to Vault"},
                 {0}}},
    .run = serve,
};
