/* In a mirror, holds a consistent read until the copy has all that Nomad had when the read arrived.
 * The reads that arrive together share one question to `allocd mirror`, which asks Nomad for the
 * indexes of their tables. On the loop. */
#pragma once
#include "worker/cache/listener.h"

typedef struct MirrorBarrier MirrorBarrier;

/* A read at this barrier. Its owner sets `tables`, `patient_until` and `link.data`, and zeroes the
 * rest. */
typedef struct {
    TopicSet tables;
    int64_t patient_until; /* by clock_steady: it is asked about again until then */
    GList link;
    GQueue *queue; /* NULL unless it waits */
} MirroredRead;

/* Each read gets one call of `on_verdict`, with its `link.data`, unless it leaves first. */
MirrorBarrier *mirror_barrier_new(uv_loop_t *loop, Listener *listener,
                                  void (*on_verdict)(void *read, bool is_up_to_date));

/* The verdict may come before this returns. */
void mirror_barrier_enter(MirrorBarrier *barrier, MirroredRead *read);

/* Does nothing unless it waits. */
void mirror_barrier_leave(MirroredRead *read);

/* Takes a notification of the mirror's. */
void mirror_barrier_hear(MirrorBarrier *barrier, const char *payload);

/* Fails those that wait, and lets the loop end. */
void mirror_barrier_close(MirrorBarrier *barrier);
void mirror_barrier_free(MirrorBarrier *barrier);
