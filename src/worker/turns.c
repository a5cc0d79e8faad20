#include "worker/turns.h"

#include "base/crypto/secret.h"

enum { MOST_WAITING = 256 };

struct Turns {
    GHashTable *lines; /* token to GQueue, for each caller whose turn it is */
};

static const char *key_of(const char *caller)
{
    return caller ? caller : "";
}

Turns *turns_new(void)
{
    Turns *turns = g_new(Turns, 1);
    turns->lines = g_hash_table_new_full(g_str_hash, g_str_equal, (GDestroyNotify)secret_free,
                                         (GDestroyNotify)g_queue_free);
    return turns;
}

void turns_free(Turns *turns)
{
    g_hash_table_unref(turns->lines);
    g_free(turns);
}

bool turns_has_room(const Turns *turns, const char *caller)
{
    const GQueue *line = g_hash_table_lookup(turns->lines, key_of(caller));
    return !line || line->length < MOST_WAITING;
}

bool turns_join(Turns *turns, const char *caller, void *work)
{
    GQueue *line = g_hash_table_lookup(turns->lines, key_of(caller));
    if (line)
        g_queue_push_tail(line, work);
    else
        g_hash_table_insert(turns->lines, g_strdup(key_of(caller)), g_queue_new());
    return !line;
}

void *turns_end(Turns *turns, const char *caller)
{
    void *next = g_queue_pop_head(g_hash_table_lookup(turns->lines, key_of(caller)));
    if (!next)
        g_hash_table_remove(turns->lines, key_of(caller));
    return next;
}
