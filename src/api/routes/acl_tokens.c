/* ACL tokens. A secret is made here, shown once, and stored only as its digest. */
#include "api/auth/authorize.h"
#include "api/body.h"
#include "api/paging/listing.h"
#include "base/clock.h"
#include "model/schema/shapes.h"

#include <string.h>

static void send_token(Call *call, const Rows *row, const Secret *secret)
{
    g_autoptr(Json) token = js_parse(rows_text(row, 0, "body"));
    token_format_times(token);
    token_make_whole(token, secret);
    reply_json(call->reply, js_text(token));
}

static bool store(Call *call, const char *function, DbArgs args, const Secret *secret,
                  GError **error)
{
    g_autoptr(Rows) row = db_call(call->db, function, args, error);
    if (!row)
        return false;
    reply_written_at(call->reply, rows_int(row, 0, "index"));
    send_token(call, row, secret);
    return true;
}

static Secret *bootstrap_secret(const Call *call, GError **error)
{
    g_autoptr(Json) body = NULL;
    if (call->request->body && !(body = body_parse(call, &bootstrap_request_shape, error)))
        return NULL;

    Id id = id_random();
    if (!*js_string(body, "BootstrapSecret"))
        return g_strdup(id.text);

    /* The CLI sends a file's content with its line ending. id_parse's error would quote it. */
    g_autoptr(Secret) given = g_strstrip(g_strdup(js_string(body, "BootstrapSecret")));
    if (id_parse(given, &id, NULL))
        return g_steal_pointer(&given);
    fail(error, ERR_INVALID, "invalid acl token: BootstrapSecret must be a UUID");
    return NULL;
}

/* Anyone may call it, so the body is read only while there is a bootstrap to do. */
static bool bootstrap(Call *call, GError **error)
{
    if (!db_perform(call->db, "api.token_bootstrap_check", DB_NO_ARGS, error))
        return false;
    g_autoptr(Secret) secret = bootstrap_secret(call, error);
    if (!secret)
        return false;
    const Digest digest = digest_of(secret, strlen(secret));
    return store(call, "api.token_bootstrap", DB_ARGS(digest.hex), secret, error);
}

static bool read_accessor(const Call *call, Id *id, GError **error)
{
    if (!*call->subject)
        return fail(error, ERR_INVALID, "Missing Token Accessor");
    return id_parse(call->subject, id, error) || fail_within(error, "acl token lookup failed");
}

/* Creates a token, or updates one if the body has an AccessorID, whichever the path. */
static bool put_token(Call *call, GError **error)
{
    Id id;
    if (call->subject && !read_accessor(call, &id, error))
        return false;
    g_autoptr(Json) token = body_parse(call, &token_request_shape, error);
    if (!token)
        return false;
    if (call->subject && g_ascii_strcasecmp(call->subject, js_string(token, "AccessorID")) != 0)
        return fail(error, ERR_INVALID, "ACL token accessor does not match request path");
    if (!token_normalize(token, call->options->token_lifetimes, clock_now(), error))
        return false;

    if (*js_string(token, "AccessorID"))
        return store(call, "api.token_update", DB_ARGS(js_text(token)), "", error);

    const Id secret = id_random();
    const Digest digest = digest_of(secret.text, ID_LENGTH);
    return store(call, "api.token_create", DB_ARGS(digest.hex, js_text(token)), secret.text, error);
}

static bool delete_token(Call *call, GError **error)
{
    Id id;
    return read_accessor(call, &id, error) &&
           write_without_answer(call, "api.token_delete", DB_ARGS(id.text), error);
}

static bool show_token(Call *call, const char *accessor_id, const Secret *secret, GError **error)
{
    g_autoptr(Rows) row = db_call(call->db, "api.token_get", DB_ARGS(accessor_id), error);
    if (!row)
        return false;

    reply_watch(call->reply, TOPIC_TOKEN, accessor_id);
    reply_read_at(call->reply, rows_int(row, 0, "index"));
    if (!rows_text(row, 0, "body"))
        return fail(error, ERR_NOT_FOUND, "ACL token not found");
    send_token(call, row, secret);
    return true;
}

static bool get_token(Call *call, GError **error)
{
    Id id;
    return read_accessor(call, &id, error) && show_token(call, id.text, "", error);
}

static bool get_self(Call *call, GError **error)
{
    const Caller *caller = authorize_records(call);
    if (caller->accessor_id)
        return show_token(call, caller->accessor_id, call->request->token, error);
    reply_read_at(call->reply, 0);
    reply_json(call->reply, token_anonymous);
    return true;
}

static bool list_tokens(Call *call, GError **error)
{
    static const Listing tokens = {"api.token_list",
                                   {&token_shape, LIST_BY_INDEX, "acl token"},
                                   {TOPIC_TOKENS},
                                   .make_record = token_format_times,
                                   .make_stub = token_make_stub};
    return listing_answer(call, &tokens, NULL, error);
}

const Route token_routes[] = {
    {HTTP_WRITE, "/v1/acl/bootstrap", bootstrap, {NEED_NOTHING}, .in_mirror = MIRROR_ANSWERS},
    {HTTP_GET,
     "/v1/acl/tokens",
     list_tokens,
     {NEED_MANAGEMENT},
     .in_mirror = MIRROR_ANSWERS_OWN_TOKENS},
    {HTTP_WRITE,
     "/v1/acl/token",
     put_token,
     {NEED_MANAGEMENT},
     .in_mirror = MIRROR_ANSWERS_OWN_TOKENS},
    {HTTP_GET,
     "/v1/acl/token/self",
     get_self,
     {NEED_CALLER},
     .in_mirror = MIRROR_ANSWERS_OWN_TOKENS},
    {HTTP_GET,
     "/v1/acl/token/{id}",
     get_token,
     {NEED_OWN_TOKEN},
     .in_mirror = MIRROR_ANSWERS_OWN_TOKENS},
    {HTTP_WRITE,
     "/v1/acl/token/{id}",
     put_token,
     {NEED_MANAGEMENT},
     .in_mirror = MIRROR_ANSWERS_OWN_TOKENS},
    {HTTP_DELETE,
     "/v1/acl/token/{id}",
     delete_token,
     {NEED_MANAGEMENT},
     .in_mirror = MIRROR_ANSWERS_OWN_TOKENS},
    {0},
};
