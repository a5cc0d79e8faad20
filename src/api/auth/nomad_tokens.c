#include "api/auth/nomad_tokens.h"

#include "base/clock.h"
#include "base/id.h"
#include "nomad/token_inquiry.h"

#include <string.h>

/* How long Nomad's word on a token is remembered, if it accepted the token and if it did not. */
#define TRUST (15 * SECOND)
#define DISTRUST (2 * SECOND)

/* While Nomad does not answer, the anonymous caller has none of its rights. */
static Json *ask_nomad(const ApiOptions *options, const Secret *token, GError **error)
{
    g_autoptr(HttpClient) client = client_new(&options->nomad_tls, NULL);
    g_autofree char *nomad = mirror_state_address(options->mirror);
    Json *answer = token_inquire(client, nomad ? nomad : "", token, token ? error : NULL);
    if (!answer && token)
        return NULL;
    answer = answer ? answer : json_object_new_object();
    js_set_int(answer, "GoodUntil",
               js_has(answer, "Rules") ? MIN(clock_now() + TRUST, js_int(answer, "ExpiresAt"))
                                       : clock_now() + DISTRUST);
    memo_remember(options->nomad_tokens, token ? token : "", answer, js_int(answer, "GoodUntil"));
    return answer;
}

Json *nomad_token_identify(const Call *call, GError **error)
{
    const char *token = call->request->token;
    if (token && !id_parse(token, &(Id){0}, NULL)) { /* Nomad would answer 500 */
        fail(error, ERR_DENIED, "Permission denied");
        return NULL;
    }
    g_autoptr(Json) answer = memo_recall(call->options->nomad_tokens, token ? token : "");

    /* A Nomad that is slow to answer must not take the threads of callers who are known. */
    if (!answer && call->policy->read && call->policy->lane == LANE_QUICK) {
        rerun(error, RERUN_IN_INQUIRY_LANE);
        return NULL;
    }
    if (!answer && !(answer = ask_nomad(call->options, token, error)))
        return NULL;
    if (js_has(answer, "Rules"))
        return g_steal_pointer(&answer);
    fail(error, ERR_DENIED, "Permission denied");
    return NULL;
}

bool token_is_own(const Call *call, bool *own, GError **error)
{
    const char *token = call->request->token;
    const TokenIssuer known =
        token ? mirror_state_issuer(call->options->mirror, token) : ISSUER_NOMAD;
    *own = known == ISSUER_ALLOCD;
    if (known != ISSUER_UNKNOWN)
        return true;
    const Digest digest = digest_of(token, strlen(token));
    g_autoptr(Rows) row = db_call(call->db, "api.token_is_ours", DB_ARGS(digest.hex), error);
    *own = row && rows_bool(row, 0, "ours");
    if (row && !*own && db_may_be_standby(call->db))
        return fail(error, ERR_UNAVAILABLE,
                    "a standby may lack a new token, so the primary must say");
    if (row)
        mirror_state_note_issuer(call->options->mirror, token, *own);
    return row != NULL;
}
