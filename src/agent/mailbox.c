#include "agent/mailbox.h"

struct Mailbox {
    uv_async_t bell;
    GAsyncQueue *letters;
    int threads;
    bool closing;
};

typedef struct {
    Mailbox *mailbox;
    Errand work, done;
    void *data;
    GThread *thread;     /* of a spawn */
    GAsyncQueue *answer; /* of a call, whose caller owns the letter */
} Letter;

static void on_bell(uv_async_t *bell)
{
    Mailbox *mailbox = bell->data;
    for (Letter *letter; (letter = g_async_queue_try_pop(mailbox->letters));) {
        if (letter->thread)
            g_thread_join(letter->thread);
        if (letter->done)
            letter->done(letter->data);
        if (letter->answer) {
            g_autoptr(GAsyncQueue) answer = g_async_queue_ref(letter->answer);
            g_async_queue_push(answer, letter);
        } else {
            mailbox->threads--;
            g_free(letter);
        }
    }
    if (mailbox->closing && !mailbox->threads)
        uv_close((uv_handle_t *)bell, NULL);
}

Mailbox *mailbox_new(uv_loop_t *loop)
{
    Mailbox *mailbox = g_new0(Mailbox, 1);
    mailbox->letters = g_async_queue_new();
    uv_async_init(loop, &mailbox->bell, on_bell);
    mailbox->bell.data = mailbox;
    return mailbox;
}

static void deliver(Mailbox *mailbox, Letter *letter)
{
    g_async_queue_push(mailbox->letters, letter);
    uv_async_send(&mailbox->bell);
}

static void *run_thread(void *data)
{
    Letter *letter = data;
    letter->work(letter->data);
    deliver(letter->mailbox, letter);
    return NULL;
}

void mailbox_spawn(Mailbox *mailbox, Errand work, Errand done, void *data)
{
    Letter *letter = g_new(Letter, 1);
    *letter = (Letter){mailbox, work, done, data};
    mailbox->threads++;
    letter->thread = g_thread_new("errand", run_thread, letter);
}

void mailbox_call(Mailbox *mailbox, Errand errand, void *data)
{
    g_autoptr(GAsyncQueue) answer = g_async_queue_new();
    deliver(mailbox, &(Letter){.done = errand, .data = data, .answer = answer});
    g_async_queue_pop(answer);
}

void mailbox_close(Mailbox *mailbox)
{
    mailbox->closing = true;
    uv_async_send(&mailbox->bell);
}

void mailbox_free(Mailbox *mailbox)
{
    g_async_queue_unref(mailbox->letters);
    g_free(mailbox);
}
