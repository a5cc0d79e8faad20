/* Bytes that are written in a row and read back at random. A few stay in memory. More go to a
 * temporary file in $TMPDIR that has no name, so that it ends with the process. */
#pragma once
#include "base/error.h"

#include <stdint.h>

typedef struct Spool Spool;

Spool *spool_new(void);
void spool_free(Spool *spool);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Spool, spool_free)

/* The offset that the next byte gets. */
uint64_t spool_size(const Spool *spool);

G_GNUC_WARN_UNUSED_RESULT
bool spool_append(Spool *spool, const void *bytes, size_t size, GError **error);

G_GNUC_WARN_UNUSED_RESULT
bool spool_read(const Spool *spool, uint64_t offset, void *bytes, size_t size, GError **error);

/* As spool_read, onto the end of a string. */
G_GNUC_WARN_UNUSED_RESULT
bool spool_read_onto(const Spool *spool, uint64_t offset, size_t size, GString *out,
                     GError **error);
