/* Telling JSON texts apart by content, without parsing them. Each must have passed js_check. */
#pragma once
#include "base/crypto/secret.h"

/* Of the value that the text starts with. It is the same for two that differ only in white space
 * and in the order of members, as Nomad's maps do from one reply to the next. */
Digest json_digest(const char *json);

/* A member's value within the text of an object. */
typedef struct {
    const char *start, *end;
    Digest digest;
} JsonMember;

/* False if the object lacks a member of exactly this name, or has another that might be read in
 * its place: one in another letter case, say. */
bool json_digest_member(const char *object, const char *name, JsonMember *member);
