/* An allocation's file work: its order, its end when the agent stops, and the guard on the loop. */
#include "agent/alloc/checkpoint.h"
#include "base/clock.h"
#include "base/os/blocking.h"
#include "fixture.h"

#include <signal.h>
#include <sys/resource.h>

SUITE(disk_queue);

#define ALLOC_ID "11111111-1111-1111-1111-111111111111"

typedef struct {
    char *directory;
    DataDir *data_dir;
    uv_loop_t loop;
    Agent agent;
    Allocation *allocation;
} Node;

static int64_t do_nothing(G_GNUC_UNUSED const AllocContext *context, G_GNUC_UNUSED void *data)
{
    return INT64_MAX;
}

static void node_start(Node *node)
{
    node->directory = g_dir_make_tmp("allocd-disk-queue-XXXXXX", NULL);
    node->data_dir = data_dir_open(node->directory, NULL);
    cr_assert_not_null(node->data_dir);
    uv_loop_init(&node->loop);
    node->agent = (Agent){
        .data_dir = node->data_dir, .mailbox = mailbox_new(&node->loop), .loop = &node->loop};
    g_autoptr(Json) record = js_parse("{\"ID\":\"" ALLOC_ID "\"}");
    node->allocation =
        allocation_new(&node->agent, &(AllocState){{ALLOC_ID}, record}, do_nothing, NULL);
    blocking_set_forbidden(true);
}

/* Stops as an agent does, and gives the state that is then on disk. */
static GPtrArray *node_stop(Node *node)
{
    allocation_close(node->allocation);
    mailbox_close(node->agent.mailbox);
    uv_run(&node->loop, UV_RUN_DEFAULT);
    blocking_set_forbidden(false);
    mailbox_free(node->agent.mailbox);
    cr_expect_eq(uv_loop_close(&node->loop), 0);

    GPtrArray *states = alloc_state_read_all(node->data_dir, NULL);
    data_dir_close(node->data_dir);
    cr_expect(file_remove_tree(node->directory, NULL));
    g_free(node->directory);
    return states;
}

static void note_work(void *trace)
{
    g_string_append_c(trace, 'w');
}

static void note_done(void *trace)
{
    g_string_append_c(trace, 'd');
}

static void note_turn(void *trace)
{
    g_string_append_c(trace, '|');
}

Test(disk_queue, each_item_ends_before_the_next_begins)
{
    Node node;
    node_start(&node);
    g_autoptr(GString) trace = g_string_new(NULL);
    AllocContext *context = &node.allocation->context;

    alloc_context_enqueue(context, NULL, note_turn, trace);
    EXPECT_TEXT(trace->str, "|");
    alloc_context_enqueue(context, note_work, note_done, trace);
    alloc_context_enqueue(context, note_work, note_done, trace);
    alloc_context_enqueue(context, NULL, note_turn, trace);
    alloc_context_enqueue(context, note_work, note_done, trace);

    g_ptr_array_unref(node_stop(&node));
    EXPECT_TEXT(trace->str, "|wdwd|wd");
}

Test(disk_queue, a_change_during_a_save_is_on_disk_before_the_loop_ends)
{
    Node node;
    node_start(&node);
    checkpoint_advance(node.allocation, NULL, clock_now());
    node.allocation->kill_at = 7;
    alloc_context_mark_changed(&node.allocation->context);
    checkpoint_save_last(node.allocation);

    g_autoptr(GPtrArray) states = node_stop(&node);
    cr_assert_eq(states->len, 1);
    cr_expect_eq(js_int(((AllocState *)states->pdata[0])->progress, "KillAt"), 7);
}

Test(disk_queue, reading_a_file_on_the_loop_aborts, .signal = SIGABRT)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    close(STDOUT_FILENO);
    close(STDERR_FILENO);
    blocking_set_forbidden(true);
    g_free(file_read_text("/dev/null", 1, NULL));
}
