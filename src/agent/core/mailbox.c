#include "agent/core/mailbox.h"

#include "base/os/blocking.h"

struct Mailbox {
    uv_async_t wakeup;
    GAsyncQueue *messages;
    int threads;
    bool closing;
};

typedef struct {
    Mailbox *mailbox;
    Callback work, done;
    void *data;
    GThread *thread;     /* of a spawn */
    GAsyncQueue *answer; /* of a call, whose caller owns the message */
} Message;

static void on_wakeup(uv_async_t *wakeup)
{
    Mailbox *mailbox = wakeup->data;
    for (Message *message; (message = g_async_queue_try_pop(mailbox->messages));) {
        if (message->thread)
            g_thread_join(message->thread);
        if (message->done)
            message->done(message->data);
        if (message->answer) {
            g_autoptr(GAsyncQueue) answer = g_async_queue_ref(message->answer);
            g_async_queue_push(answer, message);
        } else {
            mailbox->threads--;
            g_free(message);
        }
    }
    if (mailbox->closing && !mailbox->threads)
        uv_close((uv_handle_t *)wakeup, NULL);
}

Mailbox *mailbox_new(uv_loop_t *loop)
{
    Mailbox *mailbox = g_new0(Mailbox, 1);
    mailbox->messages = g_async_queue_new();
    uv_async_init(loop, &mailbox->wakeup, on_wakeup);
    mailbox->wakeup.data = mailbox;
    return mailbox;
}

static void deliver(Mailbox *mailbox, Message *message)
{
    g_async_queue_push(mailbox->messages, message);
    uv_async_send(&mailbox->wakeup);
}

static void *run_thread(void *data)
{
    Message *message = data;
    message->work(message->data);
    deliver(message->mailbox, message);
    return NULL;
}

void mailbox_spawn(Mailbox *mailbox, Callback work, Callback done, void *data)
{
    Message *message = g_new(Message, 1);
    *message = (Message){mailbox, work, done, data};
    mailbox->threads++;
    message->thread = g_thread_new("background", run_thread, message);
}

void mailbox_call(Mailbox *mailbox, Callback callback, void *data)
{
    blocking_assert_allowed();
    g_autoptr(GAsyncQueue) answer = g_async_queue_new();
    deliver(mailbox, &(Message){.done = callback, .data = data, .answer = answer});
    g_async_queue_pop(answer);
}

void mailbox_close(Mailbox *mailbox)
{
    mailbox->closing = true;
    uv_async_send(&mailbox->wakeup);
}

void mailbox_free(Mailbox *mailbox)
{
    g_async_queue_unref(mailbox->messages);
    g_free(mailbox);
}
