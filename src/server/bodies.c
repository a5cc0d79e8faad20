#include "server/bodies.h"

#include "http/request.h"

#include <stdatomic.h>

/* Large bodies leave a part to the small ones, which heartbeats and most other writes are. */
enum { MOST_HELD = 64 << 20, MOST_WITH_LARGE = 48 << 20 };

typedef struct {
    size_t size;
    char content[];
} Body;

static _Atomic size_t held;

bool bodies_admit(size_t size, size_t limit, GError **error)
{
    const bool in_mib = limit % (1 << 20) == 0;
    if (size > limit)
        return fail(error, ERR_TOO_LARGE,
                    "the request body is larger than this route's limit of %zu %s",
                    limit >> (in_mib ? 20 : 10), in_mib ? "MiB" : "KiB");
    return !size || held + size <= (size > BODY_SMALL ? MOST_WITH_LARGE : MOST_HELD) ||
           fail(error, ERR_UNAVAILABLE, "too busy with other requests' bodies");
}

static void free_body(void *body)
{
    held -= ((Body *)body)->size;
    g_free(body);
}

GBytes *bodies_new(size_t size, char **content)
{
    Body *body = g_malloc(sizeof *body + size);
    held += body->size = size;
    *content = body->content;
    return g_bytes_new_with_free_func(body->content, size, free_body, body);
}
