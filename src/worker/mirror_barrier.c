#include "worker/mirror_barrier.h"

#include "base/clock.h"
#include "base/crypto/secret.h"
#include "db/mirror_question.h"

/* The mirror itself gives up on a table after 40 ms, so the first is for one that is frozen. */
enum { SILENCE_MS = 250, REPEAT_MS = 10 };

/* Once a question has served a crowd, the next waits a moment for those callers to come back. Each
 * question costs Nomad a request. */
enum { CROWD = 4, LINGER_MS = 1 };

struct MirrorBarrier {
    Listener *listener;
    void (*on_verdict)(void *read, bool is_up_to_date);
    GQueue asked, unasked;
    uint64_t nonce;       /* of the question that is out, or 0 */
    bool is_silent;       /* the last question had no answer */
    bool is_lingering;    /* the timer will ask */
    uv_check_t gathering; /* asks once the loop has read all that has come */
    uv_timer_t timer;     /* for the answer, or else until a question is repeated */
};

static MirroredRead *read_of(const GList *link)
{
    return (MirroredRead *)((char *)link - offsetof(MirroredRead, link));
}

static void join(GQueue *queue, MirroredRead *read)
{
    read->queue = queue;
    g_queue_push_tail_link(queue, &read->link);
}

void mirror_barrier_leave(MirroredRead *read)
{
    if (read->queue)
        g_queue_unlink(g_steal_pointer(&read->queue), &read->link);
}

static void ask(MirrorBarrier *barrier);

static void on_gathered(uv_check_t *gathering)
{
    uv_check_stop(gathering);
    ask(gathering->data);
}

static void on_repeat(uv_timer_t *timer)
{
    MirrorBarrier *barrier = timer->data;
    barrier->is_lingering = false;
    if (barrier->unasked.length)
        ask(barrier);
}

static void conclude(MirrorBarrier *barrier, TopicSet up_to_date)
{
    const bool has_newcomers = barrier->unasked.length;
    const bool was_crowd = up_to_date && barrier->asked.length + barrier->unasked.length >= CROWD;
    barrier->nonce = 0;
    uv_timer_stop(&barrier->timer);
    while (barrier->asked.head) {
        MirroredRead *read = read_of(barrier->asked.head);
        const bool passes = !(read->tables & ~up_to_date);
        mirror_barrier_leave(read);
        if (!passes && clock_steady() < read->patient_until)
            join(&barrier->unasked, read);
        else
            barrier->on_verdict(read->link.data, passes);
    }
    barrier->is_lingering = was_crowd;
    if (was_crowd) {
        uv_update_time(barrier->timer.loop);
        uv_timer_start(&barrier->timer, on_repeat, LINGER_MS, 0);
    } else if (has_newcomers) {
        uv_check_start(&barrier->gathering, on_gathered);
    } else if (barrier->unasked.length) {
        uv_timer_start(&barrier->timer, on_repeat, REPEAT_MS, 0);
    }
}

static void on_silence(uv_timer_t *timer)
{
    MirrorBarrier *barrier = timer->data;
    barrier->is_silent = true;
    conclude(barrier, 0);
}

static void ask(MirrorBarrier *barrier)
{
    if (barrier->nonce)
        return;
    TopicSet tables = 0;
    barrier->is_lingering = false;
    while (barrier->unasked.head) {
        MirroredRead *read = read_of(barrier->unasked.head);
        tables |= read->tables;
        mirror_barrier_leave(read);
        join(&barrier->asked, read);
    }
    secret_random(&barrier->nonce, sizeof barrier->nonce);
    barrier->nonce |= 1;

    g_autoptr(GString) payload = g_string_new(NULL);
    mirror_question_append(payload, (MirrorQuestion){barrier->nonce, tables});
    uv_update_time(barrier->timer.loop);
    uv_timer_start(&barrier->timer, on_silence, SILENCE_MS, 0);
    listener_ask_mirror(barrier->listener, payload->str);
}

/* While the mirror is silent, a read that need not wait does not. It still has a question asked,
 * which is how the end of the silence is found. */
void mirror_barrier_enter(MirrorBarrier *barrier, MirroredRead *read)
{
    if (!listener_is_hearing(barrier->listener)) {
        barrier->on_verdict(read->link.data, false);
        return;
    }
    if (!barrier->nonce && !barrier->is_lingering)
        uv_check_start(&barrier->gathering, on_gathered);
    if (barrier->is_silent && !read->patient_until)
        barrier->on_verdict(read->link.data, false);
    else
        join(&barrier->unasked, read);
}

void mirror_barrier_hear(MirrorBarrier *barrier, const char *payload)
{
    barrier->is_silent = false;
    for (MirrorQuestion answer; barrier->nonce && mirror_question_next(&payload, &answer);)
        if (answer.nonce == barrier->nonce)
            conclude(barrier, answer.tables);
}

MirrorBarrier *mirror_barrier_new(uv_loop_t *loop, Listener *listener,
                                  void (*on_verdict)(void *read, bool is_up_to_date))
{
    MirrorBarrier *barrier = g_new(MirrorBarrier, 1);
    *barrier = (MirrorBarrier){listener, on_verdict};
    uv_check_init(loop, &barrier->gathering);
    uv_timer_init(loop, &barrier->timer);
    barrier->gathering.data = barrier->timer.data = barrier;
    return barrier;
}

void mirror_barrier_close(MirrorBarrier *barrier)
{
    uv_close((uv_handle_t *)&barrier->gathering, NULL);
    uv_close((uv_handle_t *)&barrier->timer, NULL);
    while (barrier->asked.head || barrier->unasked.head) {
        MirroredRead *read =
            read_of(barrier->asked.head ? barrier->asked.head : barrier->unasked.head);
        mirror_barrier_leave(read);
        barrier->on_verdict(read->link.data, false);
    }
}

void mirror_barrier_free(MirrorBarrier *barrier)
{
    g_free(barrier);
}
