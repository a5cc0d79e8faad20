/* The keys by which a worker knows allocations' stubs. A key is 48 hexadecimal digits: the
 * allocation's id, then a digest of its stub. The database makes them (state.stub_key), and a list
 * keeps them in that form all the way to the fragment cache. */
#pragma once
#include "api/store/fragment_cache.h"
#include "base/id.h"
#include "db/rows.h"

typedef struct {
    char id[KEY_ID_DIGITS]; /* PostgreSQL reads this as a uuid */
    char digest[KEY_DIGITS - KEY_ID_DIGITS];
} StubKey;

Id stub_key_id(const StubKey *key);

/* A key that sorts as this id does. It has no digest. */
StubKey stub_key_at(const Id *id);

/* A stretch of a list. `g_auto(StubKeys) keys = {0};` */
typedef struct {
    StubKey *items; /* NULL until it is filled */
    size_t count;
    int64_t table_index;
    int64_t last_index; /* the create index of the last one, unless the list goes by id */
} StubKeys;

/* Replaces them by the columns `keys`, `index` and `last_index` of a row. */
void stub_keys_read(StubKeys *keys, const Rows *row);

/* Adds the stretch that begins with the last of `keys`. */
void stub_keys_extend(StubKeys *keys, const StubKeys *next);

void stub_keys_clear(StubKeys *keys);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(StubKeys, stub_keys_clear)
