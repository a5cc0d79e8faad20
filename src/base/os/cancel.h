/* Telling blocking work on other threads to give up. Safe on any thread. */
#pragma once
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct Cancel Cancel;

Cancel *cancel_new(void);
void cancel_free(Cancel *cancel);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Cancel, cancel_free)

/* For good. Safe in a signal handler too. */
void cancel_raise(Cancel *cancel);

/* Waits for that many nanoseconds. False, at once, if it is raised. */
bool cancel_pause(const Cancel *cancel, int64_t duration);

bool cancel_is_raised(const Cancel *cancel);

/* Readable once it is raised. */
int cancel_descriptor(const Cancel *cancel);

/* The pause after that many failures in a row: doubling from 100 ms up to `most`, with jitter. */
int64_t backoff_after(int failures, int64_t most);
