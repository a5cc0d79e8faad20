/* Asking a Nomad cluster what one of its tokens may do. It blocks. */
#pragma once
#include "base/crypto/secret.h"
#include "http/client.h"

/* Gives AccessorID, Name, Management, ExpiresAt, and the Rules of its policies by name. There are
 * no Rules if Nomad refuses the token, or withholds a policy of it; and then HasNoAcls tells
 * whether that is because it runs without ACLs. A NULL token is the anonymous caller.
 * ERR_UNAVAILABLE if Nomad gives no verdict. */
G_GNUC_WARN_UNUSED_RESULT
Json *token_inquire(HttpClient *client, const char *address, const Secret *token, GError **error);
