/* Follows the database's log of changes, on the loop, over a connection of its own.
 *
 * A NOTIFY, a new connection and a slow timer all lead to the same question: "what changed since
 * the index that I last saw?". So a lost notification delays a change and never loses it. */
#pragma once
#include "db/db.h"
#include "worker/cache/changes.h"

#include <uv.h>

typedef struct Listener Listener;

typedef struct {
    void *data;
    void (*on_changes)(void *data, Changes *changes);

    /* After on_changes: the catch-ups up to that round are done, or will not be. */
    void (*on_caught_up)(void *data, int64_t round, bool succeeded);

    void (*on_mirror_answer)(void *data, const Notification *answer);
} ListenerCallbacks;

/* Blocks. Fails unless a NOTIFY from `database` reaches a connection to `direct`. */
G_GNUC_WARN_UNUSED_RESULT bool listener_test(DbOptions direct, DbOptions database, GError **error);

Listener *listener_new(uv_loop_t *loop, DbOptions database, ListenerCallbacks callbacks);

/* Whether it is connected, and has caught up since. */
bool listener_is_hearing(const Listener *listener);

/* Whether it has caught up with every write whose NOTIFY has come. They come in the order of their
 * commits, so that is every write before the mirror's answer that is being handed over. */
bool listener_has_heard_all(const Listener *listener);

/* Whether the database has left it without an answer for some seconds. */
bool listener_hears_nothing(const Listener *listener);

/* If only a write that the database has lost can have had this index, the first index after the
 * loss. Otherwise 0. News of a loss comes with TOPIC_ALL. */
int64_t listener_index_after_loss(const Listener *listener, int64_t index);

/* Gives the round of a catch-up that starts after this call. All who ask meanwhile share it. */
int64_t listener_catch_up(Listener *listener);

/* Sends a question of db/mirror_question.h, in place of any that has not gone yet. */
void listener_ask_mirror(Listener *listener, const char *payload);

/* Lets the loop end. */
void listener_close(Listener *listener);

/* After the loop has ended. */
void listener_free(Listener *listener);
