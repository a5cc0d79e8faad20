#include "api/api.h"
#include "base/clock.h"
#include "base/unix_socket.h"
#include "cli/command.h"
#include "server/server.h"

#define CENTURY (HOUR * 24 * 365 * 100)

static Fd open_socket(const char *path, GError **error)
{
    const Fd inherited = unix_socket_inherited();
    if (inherited >= 0)
        return inherited;
    if (path)
        return unix_socket_listen(path, error);
    fail(error, ERR_INVALID, "give --socket, or set ALLOCD_SOCKET");
    return -1;
}

static bool serve(const Settings *settings, GError **error)
{
    const char *key_file = settings_text(settings, "key-file");
    g_autoptr(SharedKey) key = key_file ? shared_key_load(key_file, error) : NULL;
    if (key_file && !key)
        return false;

    const ApiOptions api = {.key = key,
                            .heartbeat_ttl = settings_number(settings, "heartbeat-ttl"),
                            .collect_after = settings_number(settings, "collect-after"),
                            .region = settings_text(settings, "region"),
                            .token_lifetimes = {settings_number(settings, "token-min-ttl"),
                                                settings_number(settings, "token-max-ttl")}};
    if (api.token_lifetimes.least > api.token_lifetimes.most)
        return fail(error, ERR_INVALID, "token-min-ttl (%s) is longer than token-max-ttl (%s)",
                    settings_text(settings, "token-min-ttl"),
                    settings_text(settings, "token-max-ttl"));

    g_auto(Fd) socket = open_socket(settings_text(settings, "socket"), error);
    if (socket < 0)
        return false;

    const Application application = {&api, api_plan, api_run, api_check, api_chores};
    const ServerOptions options = {.socket = socket,
                                   .threads = (int)settings_number(settings, "threads"),
                                   .database = settings_text(settings, "database"),
                                   .database_timeout =
                                       settings_number(settings, "database-timeout")};
    return server_run(&application, &options, error);
}

const Command serve_command = {
    .usage = {.name = "serve",
              .summary = "Run a FastCGI worker",
              .settings =
                  (const Setting[]){
                      DATABASE_SETTING,
                      {"socket", SETTING_TEXT, "PATH",
                       "The unix socket to listen on, unless one is passed in"},
                      KEY_FILE_SETTING,
                      {"threads", SETTING_NUMBER, "N",
                       "Threads for handlers, a database connection each", "4", 3, 64},
                      {"database-timeout", SETTING_DURATION, "TIME",
                       "How long to wait for the database's answer", "10s", 5 * SECOND, MINUTE},
                      {"region", SETTING_TEXT, "NAME", "The region that this allocd is", "global"},
                      {"token-min-ttl", SETTING_DURATION, "TIME",
                       "The shortest life of a token that expires", "1m", SECOND, CENTURY},
                      {"token-max-ttl", SETTING_DURATION, "TIME",
                       "The longest life of a token that expires", "24h", SECOND, CENTURY},
                      {"heartbeat-ttl", SETTING_DURATION, "TIME",
                       "How long a node may be silent before it is down", "15s", 2 * SECOND,
                       24 * HOUR},
                      {"collect-after", SETTING_DURATION, "TIME",
                       "How long what has finished stays in the API", "4h", SECOND, CENTURY},
                      {0}}},
    .run = serve,
};
