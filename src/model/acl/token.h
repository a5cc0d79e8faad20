/* The rules for an ACL token, and the forms in which one is sent. */
#pragma once
#include "base/json/tree.h"

/* How far ahead a new token's expiry may be. */
typedef struct {
    int64_t least, most;
} TokenLifetimes;

/* Checks a request of token_request_shape, and puts its ExpirationTTL and ExpirationTime in
 * nanoseconds, or null. One with an AccessorID is an update, to which the lifetimes do not apply.
 */
G_GNUC_WARN_UNUSED_RESULT
bool token_normalize(Json *token, TokenLifetimes lifetimes, int64_t now, GError **error);

/* A stored token has its times in nanoseconds. This puts it in token_shape. */
void token_format_times(Json *token);

/* From token_shape to what a get gives, and to what a list gives. */
void token_make_whole(Json *token, const char *secret);
void token_make_stub(Json *token);

/* What a caller without a token is told that it holds. */
extern const char token_anonymous[];
