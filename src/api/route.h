/* What a handler file declares, and what its handlers are given. */
#pragma once
#include "db/db.h"
#include "http/plan.h"
#include "http/reply.h"

/* One run of a handler. Everything is borrowed. */
typedef struct {
    const Request *request;
    const char *subject; /* what filled the blank in the route's pattern */
    Db *db;
    Reply *reply;
} Call;

/* Blocks, on a pool thread. A handler for GET must have no effect: it may be run again. */
typedef bool (*Handler)(Call *call, GError **error);

typedef enum { ACCESS_MANAGEMENT, ACCESS_PUBLIC } Access;

typedef struct {
    Method methods;
    const char *pattern; /* see uri_match */
    Handler handler;
    Access access;
} Route;

/* Each ends with a zeroed entry. Within one, the first pattern that matches wins. */
extern const Route alloc_list_routes[], alloc_routes[], eval_routes[], token_routes[],
    transition_routes[];
