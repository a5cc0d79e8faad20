/* Telling JSON values apart by content. */
#pragma once
#include "base/crypto/secret.h"
#include "base/json/tree.h"

/* The same for two values that differ only in the order of members, as Nomad's maps do from one
 * reply to the next. */
Digest json_digest(Json *value);
