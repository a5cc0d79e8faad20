#include "agent/secrets/vault.h"

#include "base/clock.h"
#include "base/text.h"
#include "model/identity/identity.h"

#include <string.h>

enum { MAX_REPLY_BYTES = 4 << 20, MAX_REPLY_TREE = 48 << 20 };

typedef struct {
    const SecretReader *reader;
    const char *address, *namespace;
    HttpClient *client;
    Secret *token; /* NULL until it has logged in */
} Session;

static Fetched *call(const Session *session, const char *path, const char *body, GError **error)
{
    g_autofree char *escaped = g_uri_escape_string(path, "/", FALSE);
    g_autofree char *url = g_build_path("/", session->address, "v1", escaped, NULL);
    g_autoptr(Secret) token = g_strconcat("X-Vault-Token: ", session->token, NULL);
    g_autofree char *namespace = g_strconcat("X-Vault-Namespace: ", session->namespace, NULL);
    return client_fetch(session->client,
                        &(Fetch){.url = url,
                                 .headers = (const char *[]){token, namespace, NULL},
                                 .body = body,
                                 .timeout = 10 * SECOND,
                                 .limit = MAX_REPLY_BYTES},
                        error);
}

/* Any status but 200 is an error with that code, and with what Vault says of it. */
static Json *ask(const Session *session, const char *path, const char *body, GError **error)
{
    g_autoptr(Fetched) reply = call(session, path, body, NULL);
    if (!reply) {
        fail(error, ERR_UNAVAILABLE, "Vault at %s does not answer, or its certificate is wrong",
             session->address);
        return NULL;
    }
    g_autoptr(Json) json =
        js_parse_within(reply->body->str, reply->body->len, MAX_REPLY_TREE, NULL, NULL);
    if (reply->status == 200 && json)
        return g_steal_pointer(&json);

    const Json *errors =
        js_member(json, js_length(js_member(json, "errors")) ? "errors" : "warnings");
    const char *said = js_as_string(js_item(errors, 0));
    g_autofree char *words = g_strstrip(g_strdelimit(g_strdup(said ? said : ""), "\n\t", ' '));
    fail(error, reply->status, "Vault answers %d%s%.200s", reply->status, *words ? ": " : "",
         words);
    return NULL;
}

/* Vault also answers 400 while it cannot fetch the signing keys or lacks the newest, and when the
 * token ran out on its way or the clocks differ. Its reply has no code that tells these from
 * a refusal, so this is the one place where the agent decides by searching an error's text. */
static bool may_pass(const char *said)
{
    static const char *const phrases[] = {
        "token signature",     "fetching keys",       "token validator",     "token is expired",
        "token not yet valid", "token not valid yet", "issued in the future"};
    for (size_t i = 0; i < G_N_ELEMENTS(phrases); i++)
        if (strstr(said, phrases[i]))
            return true;
    return false;
}

/* A refused login is not tried again: it takes a change in Vault or in the job. */
static bool log_in(Session *session, GError **error)
{
    const SecretReader *reader = session->reader;
    const char *role = js_string(js_member(reader->task, "Vault"), "Role");
    g_autofree char *identity = identity_vault_name(reader->task);
    g_autoptr(Secret) jwt = reader->token(reader->data, identity);
    g_autofree char *path =
        g_strconcat("auth/", reader->agent->options->vault_auth_path, "/login", NULL);
    g_autoptr(Json) body = json_object_new_object();
    js_set_string(body, "jwt", jwt);
    if (*role)
        js_set_string(body, "role", role);

    g_clear_pointer(&session->token, secret_free);
    g_autoptr(GError) failure = NULL;
    g_autoptr(Json) answer = ask(session, path, js_text(body), &failure);
    if (answer)
        return (session->token = g_strdup(js_string(js_member(answer, "auth"), "client_token")));
    const int status = error_status(failure);
    const bool is_refusal = (status == ERR_INVALID && !may_pass(failure->message)) ||
                            status == ERR_DENIED || status == ERR_NOT_FOUND;
    return fail(error, is_refusal ? ERR_INVALID : ERR_UNAVAILABLE, "the login at %s failed: %s",
                path, failure->message);
}

/* Only KV engines are read. Other engines' secrets have a lease, which would end at the logout. */
static bool is_kv(const char *mount_type)
{
    return g_str_equal(mount_type, "kv") || g_str_equal(mount_type, "generic");
}

/* The path for the API, in which version 2 has data/ after the mount. */
static char *locate(const Session *session, const Json *block, bool *is_second, GError **error)
{
    const char *path = js_string(block, "Path");
    const char *engine = js_string(js_member(block, "Config"), "engine");
    g_autofree char *question = g_strconcat("sys/internal/ui/mounts/", path, NULL);
    g_autoptr(Json) answer = ask(session, question, NULL, *engine ? NULL : error);
    const Json *mount = js_member(answer, "data");
    const char *start = js_string(mount, "path");
    if (answer && !is_kv(js_string(mount, "type"))) {
        fail(error, ERR_INVALID, "it is not in a KV engine, but in %s", js_string(mount, "type"));
        return NULL;
    }
    *is_second = answer ? g_str_equal(js_string(js_member(mount, "options"), "version"), "2")
                        : g_str_equal(engine, "kv_v2");
    if (answer && *is_second && g_str_has_prefix(path, start) &&
        !g_str_has_prefix(path + strlen(start), "data/"))
        return g_strconcat(start, "data/", path + strlen(start), NULL);
    return answer || *engine ? g_strdup(path) : NULL;
}

static Json *read_once(const Session *session, const Json *block, GError **error)
{
    bool is_second = false;
    g_autofree char *path = locate(session, block, &is_second, error);
    g_autoptr(Json) answer = path ? ask(session, path, NULL, error) : NULL;
    if (!answer)
        return NULL;
    const Json *data = js_member(answer, "data");
    Json *items = json_object_new_object();
    JS_EACH_MEMBER (is_second ? js_member(data, "data") : data, item)
        js_set_string(items, item.name,
                      js_as_string(item.value) ? js_as_string(item.value) : js_text(item.value));
    return items;
}

static Session *open_session(const SecretReader *reader, GError **error)
{
    const AgentOptions *options = reader->agent->options;
    const Json *vault = js_member(reader->task, "Vault");
    const char *namespace = js_string(vault, "Namespace");
    g_autofree char *key = g_strconcat("vault.", js_string(vault, "Cluster"), ".address", NULL);
    const char *address = js_string(js_member(reader->node, "Attributes"), key);
    if (!*address) {
        fail(error, ERR_INVALID, "this node has no Vault cluster %s", js_string(vault, "Cluster"));
        return NULL;
    }
    Session *session = g_new(Session, 1);
    *session = (Session){reader, address,
                         *namespace ? namespace
                                    : js_string(js_member(reader->alloc, "Job"), "VaultNamespace"),
                         client_new(&(TlsOptions){.ca_file = options->vault_ca}, reader->cancel)};
    return session;
}

static void log_out(const Session *session)
{
    G_GNUC_UNUSED g_autoptr(Fetched) reply =
        session->token ? call(session, "auth/token/revoke-self", "{}", NULL) : NULL;
}

static Json *read_secret(const SecretReader *reader, const Json *block, void **kept, GError **error)
{
    if (!*kept && !(*kept = open_session(reader, error)))
        return NULL;
    Session *session = *kept;
    if (!session->token && !log_in(session, error))
        return NULL;

    g_autoptr(GError) failure = NULL;
    Json *items = read_once(session, block, &failure);
    if (!failure)
        return items;

    /* 403 is also what a dead token gets, and a new policy needs a new token. */
    const int status = error_status(failure);
    if (status == ERR_DENIED) {
        log_out(session);
        g_clear_pointer(&session->token, secret_free);
    }
    g_autofree char *path = text_excerpt(js_string(block, "Path"));
    fail(error, status == ERR_INVALID ? ERR_INVALID : ERR_UNAVAILABLE, "%s %s (%s)", path,
         status == ERR_NOT_FOUND ? "does not exist"
         : status == ERR_DENIED  ? "is forbidden to this task"
                                 : "cannot be read",
         failure->message);
    return NULL;
}

static void close_session(void *data)
{
    Session *session = data;
    log_out(session);
    client_free(session->client);
    secret_free(session->token);
    g_free(session);
}

const Provider vault_provider = {"vault", read_secret, close_session};
