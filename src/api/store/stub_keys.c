#include "api/store/stub_keys.h"

#include <string.h>

G_STATIC_ASSERT(sizeof(StubKey) == KEY_DIGITS);

Id stub_key_id(const StubKey *key)
{
    Id id = ID_LOWEST;
    const char *digit = key->id;
    for (char *at = id.text; *at; at++)
        if (*at != '-')
            *at = *digit++;
    return id;
}

StubKey stub_key_at(const Id *id)
{
    StubKey key = {0};
    char *digit = key.id;
    for (const char *at = id->text; *at; at++)
        if (*at != '-')
            *digit++ = *at;
    return key;
}

void stub_keys_read(StubKeys *keys, const Rows *row)
{
    const char *digits = rows_text(row, 0, "keys");
    stub_keys_clear(keys);
    *keys = (StubKeys){(StubKey *)g_strdup(digits), strlen(digits) / sizeof(StubKey),
                       rows_int(row, 0, "index"), rows_int(row, 0, "last_index")};
}

void stub_keys_extend(StubKeys *keys, const StubKeys *next)
{
    const size_t kept = keys->count - 1;
    keys->count = kept + next->count;
    keys->items = g_renew(StubKey, keys->items, keys->count);
    memcpy(keys->items + kept, next->items, next->count * sizeof(StubKey));
    keys->last_index = next->last_index;
}

void stub_keys_clear(StubKeys *keys)
{
    g_free(keys->items);
    *keys = (StubKeys){0};
}
