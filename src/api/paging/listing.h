/* Answering a list from a database function that takes api.listing (sql/core/listings.sql), with
 * `prefix`, `filter`, paging and `reverse`. The caller names the topics to watch. */
#pragma once
#include "api/route.h"
#include "model/schema/shape.h"

typedef struct {
    const char *function;
    const Shape *shape;                                     /* what a filter sees */
    Json *options;                                          /* may be NULL */
    bool (*may_show)(const Call *call, const Json *record); /* NULL for all */
} Listing;

G_GNUC_WARN_UNUSED_RESULT bool listing_answer(Call *call, const Listing *listing, GError **error);

/* Makes an option of a boolean parameter that is true. */
G_GNUC_WARN_UNUSED_RESULT
bool listing_option(const Call *call, const char *name, Json *options, GError **error);

/* Sends a function's `index` and `body`. A NULL body is a 404 with that message. */
G_GNUC_WARN_UNUSED_RESULT
bool listing_one(Call *call, const char *function, DbArgs args, const char *missing,
                 GError **error);
