/* From the keys of a list to its stubs: those that the worker has, and the rest by the database. */
#pragma once
#include "api/route.h"

typedef struct {
    const char *keys;
    size_t count;
    PieceForm form;
    bool with_collected;
    bool is_in_snapshot; /* the one that the keys came from */
} StubRequest;

/* Adds them to the reply, with commas between. Outside a snapshot it asks for RERUN_IN_SNAPSHOT,
 * and adds nothing, if one has changed since or so many are missing that one well might. */
G_GNUC_WARN_UNUSED_RESULT bool stubs_send(const Call *call, const StubRequest *wanted,
                                          GError **error);
