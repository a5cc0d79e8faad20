#include "worker/lane_shares.h"

#include <criterion/criterion.h>
#include <glib.h>

enum { FEWEST_THREADS = 3, MOST_THREADS = 64, TRIES = 200 };

/* Starts work of these lanes, in a random order, until none has room. Gives the idle threads. */
static int fill(GRand *random, const Lane *lanes, int count, int threads)
{
    int running[LANE_COUNT] = {0}, idle = threads;
    for (int tries = 0; tries < TRIES * threads && idle; tries++) {
        const Lane lane = lanes[g_rand_int_range(random, 0, count)];
        if (lane_has_room(lane, running, threads)) {
            running[lane]++;
            idle--;
        }
    }
    return idle;
}

static void expect_a_spare_thread(const Lane *lanes, int count)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int threads = FEWEST_THREADS; threads <= MOST_THREADS; threads++)
        for (int order = 0; order < 20; order++)
            cr_assert_gt(fill(random, lanes, count, threads), 0, "of %d threads", threads);
}

Test(lane_shares, work_that_lasts_leaves_a_thread)
{
    expect_a_spare_thread((const Lane[]){LANE_BULK, LANE_SCHEDULER, LANE_SLOW, LANE_INQUIRY}, 4);
}

Test(lane_shares, work_that_waits_for_the_counter_leaves_a_thread)
{
    expect_a_spare_thread((const Lane[]){LANE_WRITE, LANE_BULK, LANE_SCHEDULER}, 3);
}

Test(lane_shares, costly_reads_and_small_writes_leave_a_thread)
{
    expect_a_spare_thread((const Lane[]){LANE_WRITE, LANE_SLOW}, 2);
}

Test(lane_shares, reads_of_every_kind_leave_a_thread)
{
    expect_a_spare_thread((const Lane[]){LANE_QUICK, LANE_SLOW, LANE_INQUIRY}, 3);
}

Test(lane_shares, whatever_readers_do_quick_reads_and_urgent_work_can_start)
{
    for (int threads = FEWEST_THREADS; threads <= MOST_THREADS; threads++) {
        int running[LANE_COUNT] = {0};
        for (Lane lane = LANE_SLOW; lane <= LANE_INQUIRY; lane++)
            while (lane_has_room(lane, running, threads))
                running[lane]++;
        cr_assert(lane_has_room(LANE_QUICK, running, threads));
        while (lane_has_room(LANE_QUICK, running, threads))
            running[LANE_QUICK]++;
        for (Lane lane = LANE_SIGNING; lane < LANE_COUNT; lane++)
            cr_assert(lane_is_urgent(lane) && lane_has_room(lane, running, threads));
    }
}

Test(lane_shares, each_lane_can_start_in_the_smallest_pool)
{
    const int running[LANE_COUNT] = {0};
    for (Lane lane = 0; lane < LANE_COUNT; lane++)
        cr_expect(lane_has_room(lane, running, FEWEST_THREADS));
}

Test(lane_shares, by_default_steps_and_a_small_write_start_beside_a_plan)
{
    int running[LANE_COUNT] = {[LANE_SCHEDULER] = 1};
    cr_expect(lane_has_room(LANE_BULK, running, 4));
    running[LANE_BULK]++;
    cr_expect(lane_has_room(LANE_WRITE, running, 4));
}
