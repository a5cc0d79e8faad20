/* Room for the bodies of requests. All that a worker holds of them, queued, waiting or being
 * served, is within one bound. */
#pragma once
#include "base/error.h"

/* On the loop: whether a body of that size may be read. ERR_TOO_LARGE if it is over its route's
 * limit, and ERR_UNAVAILABLE if too many others are held. */
G_GNUC_WARN_UNUSED_RESULT bool bodies_admit(size_t size, size_t limit, GError **error);

/* A body for the caller to fill through `content`. It counts until it is freed, on any thread. */
GBytes *bodies_new(size_t size, char **content);
