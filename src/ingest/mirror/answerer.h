/* Answering the workers' questions (db/mirror_question.h), on a thread with connections of its own.
 * For the questions that have come, it asks Nomad for their tables' indexes, and waits a moment for
 * the copy to reach those. */
#pragma once
#include "db/db.h"
#include "ingest/mirror/feed.h"

typedef struct Answerer Answerer;

/* It interrupts the feed when Nomad has an index that the copy lacks. */
Answerer *answerer_new(const Upstream *upstream, DbOptions database, Feed *feed);
void answerer_free(Answerer *answerer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Answerer, answerer_free)

/* Once the database is a mirror. It does nothing the second time. */
void answerer_start(Answerer *answerer);

/* Tells it the index that is committed for a table, or -1 while the copy is not to be believed. */
void answerer_set_index(Answerer *answerer, TableId id, int64_t index);

/* Tells it a namespace for nomad_probe; NULL if the table is not copied. */
void answerer_set_namespace(Answerer *answerer, TableId id, const char *namespace);

/* The highest index that Nomad has given it for the table, or 0. */
int64_t answerer_wanted(Answerer *answerer, TableId id);

/* Whether Nomad has failed it, or gone back, since this was last asked. */
bool answerer_take_alarm(Answerer *answerer);

/* Fails if its connection to the database has. */
G_GNUC_WARN_UNUSED_RESULT bool answerer_check(Answerer *answerer, GError **error);
