#include "agent/task/alloc_context.h"

#include "base/clock.h"

typedef struct {
    AllocContext *context;
    Callback work, done;
    void *data;
} Work;

void alloc_context_init(AllocContext *context, const Agent *agent, const char *id, Json *record,
                        AllocAdvance advance, void *data)
{
    *context = (AllocContext){.agent = agent,
                              .directory = g_build_filename(agent->data_dir->allocs, id, NULL),
                              .state_directory = g_build_filename(agent->data_dir->state, id, NULL),
                              .record = json_object_get(record),
                              .advance = advance,
                              .data = data,
                              .holds = 1};
    g_strlcpy(context->id.text, id, sizeof context->id.text);
    uv_timer_init(agent->loop, &context->timer);
    context->timer.data = context;
}

static void drop_hold(AllocContext *context)
{
    if (--context->holds > 0)
        return;
    json_object_put(context->record);
    g_clear_error(&context->save_error);
    g_free(context->directory);
    g_free(context->state_directory);
    context->release(context->data);
}

static void on_timer_closed(uv_handle_t *timer)
{
    drop_hold(timer->data);
}

void alloc_context_close(AllocContext *context, Callback release, void *data)
{
    context->is_closed = true;
    context->release = release;
    context->data = data;
    uv_close((uv_handle_t *)&context->timer, on_timer_closed);
}

static void on_due(uv_timer_t *timer)
{
    const AllocContext *context = timer->data;
    const int64_t next = context->advance(context, context->data);
    if (context->is_closed)
        return;
    uv_timer_stop(timer);
    uv_update_time(timer->loop);
    if (next != INT64_MAX)
        uv_timer_start(timer, on_due, (uint64_t)(MAX(next - clock_now(), 0) / MILLISECOND + 1), 0);
}

void alloc_context_wake(AllocContext *context)
{
    if (!context->is_closed)
        uv_timer_start(&context->timer, on_due, 0, 0);
}

void alloc_context_mark_changed(AllocContext *context)
{
    context->revision++;
    alloc_context_wake(context);
}

static Work *work_new(AllocContext *context, Callback work, Callback done, void *data)
{
    context->holds++;
    return g_memdup2(&(Work){context, work, done, data}, sizeof(Work));
}

static void run_work(void *data)
{
    const Work *work = data;
    work->work(work->data);
}

static void finish_work(void *data)
{
    g_autofree Work *work = data;
    if (work->done)
        work->done(work->data);
    alloc_context_wake(work->context);
    drop_hold(work->context);
}

void alloc_context_spawn(AllocContext *context, Callback work, Callback done, void *data)
{
    mailbox_spawn(context->agent->mailbox, run_work, finish_work,
                  work_new(context, work, done, data));
}

static void on_disk_work_done(void *data);

/* The item at the head of the queue is the one under way. It stays there while its `done` runs, so
 * that what this enqueues waits too. */
static void finish_head(AllocContext *context)
{
    finish_work(g_queue_peek_head(&context->disk_queue));
    g_queue_pop_head(&context->disk_queue);
}

static void run_disk_queue(AllocContext *context)
{
    for (Work *head; (head = g_queue_peek_head(&context->disk_queue)); finish_head(context))
        if (head->work) {
            mailbox_spawn(context->agent->mailbox, run_work, on_disk_work_done, head);
            return;
        }
}

static void on_disk_work_done(void *data)
{
    AllocContext *context = ((Work *)data)->context;
    context->holds++;
    finish_head(context);
    run_disk_queue(context);
    drop_hold(context);
}

void alloc_context_enqueue(AllocContext *context, Callback work, Callback done, void *data)
{
    g_queue_push_tail(&context->disk_queue, work_new(context, work, done, data));
    if (context->disk_queue.length == 1)
        run_disk_queue(context);
}

bool alloc_context_has_disk_work(const AllocContext *context)
{
    return context->disk_queue.length > 0;
}

bool alloc_context_skips_delays(const AllocContext *context)
{
    return js_bool(js_member(context->record, "DesiredTransition"), "NoShutdownDelay");
}
