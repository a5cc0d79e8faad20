/* How threads and the agent's loop meet. The loop owns all state, and never blocks
 * (base/os/blocking.h). Whatever blocks runs on a thread of its own, on copies, and hands its
 * result to the loop. */
#pragma once
#include <glib.h>
#include <stdbool.h>
#include <uv.h>

typedef struct Mailbox Mailbox;
typedef void (*Callback)(void *data);

Mailbox *mailbox_new(uv_loop_t *loop);

/* On the loop: runs `work` on a new thread, and then `done`, if given, on the loop. */
void mailbox_spawn(Mailbox *mailbox, Callback work, Callback done, void *data);

/* On another thread: has the loop run the callback, and waits until it has. */
void mailbox_call(Mailbox *mailbox, Callback callback, void *data);

/* Lets the loop end once every spawned thread has. */
void mailbox_close(Mailbox *mailbox);

/* After the loop has ended. */
void mailbox_free(Mailbox *mailbox);
