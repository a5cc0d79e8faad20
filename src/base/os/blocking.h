/* A guard that keeps blocking work off an event loop's thread. */
#pragma once
#include <stdbool.h>

/* For the calling thread alone. */
void blocking_set_forbidden(bool is_forbidden);

/* Aborts if the calling thread may not block. The helpers that wait for the disk, the network or
 * another process call this first. */
void blocking_assert_allowed(void);
