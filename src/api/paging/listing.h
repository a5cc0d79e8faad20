/* A list whose rows come from a SQL function. A route declares a Listing, and calls listing_answer.
 * sql/core/listings.sql has what the function takes and gives. */
#pragma once
#include "api/paging/list.h"

enum { LISTING_MOST_TOPICS = 3, LISTING_MOST_FLAGS = 2 };

typedef struct {
    const char *function;
    ListKind kind;
    Topic topics[LISTING_MOST_TOPICS]; /* for list_watch; a handler watches any with other keys */

    /* The rest may be left out. */
    TopicSet index_tables; /* whose index the function gives, if not those of `topics` */
    const char *flags[LISTING_MOST_FLAGS]; /* boolean parameters; those that are true are options */
    const char *if_empty;                  /* the reply in place of [] */
    bool ignores_prefix;

    /* For rows that C finishes: from a body to its record, and from that to what is sent. */
    void (*make_record)(Json *body);
    void (*make_stub)(Json *record);
} Listing;

/* `options` is an object for the function, to which the flags are added. It may be NULL. */
G_GNUC_WARN_UNUSED_RESULT
bool listing_answer(Call *call, const Listing *listing, Json *options, GError **error);
