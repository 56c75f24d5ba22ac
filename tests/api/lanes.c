/* What a GPU worker keeps in flight together, and how it counts its work. */
#include "common.h"

static gpupool_job_info finish_with_info(gpupool_job *job) {
    gpupool_job_info *info = GPUPOOL_JOB_INFO();
    assert_ok(gpupool_job_wait(job, GPUPOOL_FOREVER));
    assert_ok(gpupool_job_get_info(job, info));
    gpupool_job_release(job);
    return *info;
}

TEST(copies_pass_a_kernel_that_is_running, ON_GPUS) {
    uint8_t *pattern = random_bytes(MIB, 1);
    gpupool *pool = test_pool(GPUPOOL_CONFIG(.compute_lanes = 1));
    void *pinned = test_clone(pool, TEST_PINNED, 0, pattern, MIB);
    void *first = test_alloc(pool, TEST_DEVICE, 0, MIB);
    void *second = test_alloc(pool, TEST_DEVICE, test_worker_count(pool) - 1, MIB);
    void *back = test_alloc(pool, TEST_PAGEABLE, 0, MIB);
    test_gate *gate = test_gate_create();
    gpupool_job *held = test_hold(pool, 0, gate);
    assert_ok(test_finish(submit_copy(pool, first, pinned, MIB, NULL)));
    assert_ok(test_finish(submit_copy(pool, second, first, MIB, NULL)));
    assert_ok(test_finish(submit_copy(pool, back, second, MIB, NULL)));
    assert_false(gpupool_job_test(held));
    test_gate_open(gate);
    assert_ok(test_finish(held));
    assert_bytes(back, pattern, MIB);
    assert_ok(gpupool_destroy(pool));
    test_gate_destroy(gate);
    free(back);
    free(pattern);
}

TEST(a_kernel_an_upload_and_a_download_run_at_once, ON_ONE_GPU) {
    const size_t bytes = test_on(ON_REAL_GPU) ? 1024 * MIB : 2 * MIB;
#if TEST_HAS_STANDIN
    standin_reset(&(standin_config){.device_count = 1, .cards[0].speed = 0.005});
#endif
    gpupool *pool = test_pool(NULL);
    char *pinned = test_alloc(pool, TEST_PINNED, 0, 2 * bytes);
    char *device = test_alloc(pool, TEST_DEVICE, 0, 2 * bytes);
    test_gate *gate = test_gate_create();
    gpupool_job *held = test_hold(pool, 0, gate);
    gpupool_job *upload = submit_copy(pool, device, pinned, bytes, NULL);
    gpupool_job *download = submit_copy(pool, pinned + bytes, device + bytes, bytes, NULL);
    const gpupool_job_info up = finish_with_info(upload);
    const gpupool_job_info down = finish_with_info(download);
    test_gate_open(gate);
    const gpupool_job_info kernel = finish_with_info(held);
    assert_true(up.work_begin_ns < down.work_end_ns && down.work_begin_ns < up.work_end_ns);
    assert_true(kernel.work_begin_ns < up.work_end_ns && up.work_begin_ns < kernel.work_end_ns);
    assert_ok(gpupool_destroy(pool));
    test_gate_destroy(gate);
}

/* With the one host worker held, the pageable copies stay unfinished for as long as need be. */
TEST(a_long_pageable_copy_holds_up_no_other_job, ON_ONE_GPU) {
    static const double x[] = {1, 2, 3};
    const size_t bytes = 16 * MIB;
    uint8_t *pattern = random_bytes(bytes, 1);
    gpupool *pool = test_pool(GPUPOOL_CONFIG(.host_workers = 1));
    void *up = test_alloc(pool, TEST_DEVICE, 0, bytes);
    void *down = test_clone(pool, TEST_DEVICE, 0, pattern, bytes);
    void *back = test_alloc(pool, TEST_PAGEABLE, 0, bytes);
    double *pinned = test_clone(pool, TEST_PINNED, 0, x, sizeof x);
    double *device = test_alloc(pool, TEST_DEVICE, 0, sizeof x);
    test_gate *gate = test_gate_create();
    gpupool_job *held = test_hold(pool, 1, gate);
    gpupool_job *upload = submit_copy(pool, up, pattern, bytes, NULL);
    gpupool_job *download = submit_copy(pool, back, down, bytes, NULL);

    assert_ok(test_finish(submit_copy(pool, device, pinned, sizeof x, NULL)));
    check_sum(pool, device, COUNT(x), GPUPOOL_ROUTE_AUTO, 6);
    assert_ok(test_finish(submit_copy(pool, pinned, device, sizeof x, NULL)));
    assert_false(gpupool_job_test(upload) || gpupool_job_test(download));

    test_gate_open(gate);
    assert_ok(test_finish(held));
    assert_ok(test_finish(upload));
    assert_ok(test_finish(download));
    assert_bytes(up, pattern, bytes);
    assert_bytes(back, pattern, bytes);
    assert_ok(gpupool_destroy(pool));
    test_gate_destroy(gate);
    free(back);
    free(pattern);
}

TEST(counters_count_jobs_and_bytes, ON_ALL) {
    gpupool *pool = test_pool(NULL);
    const gpupool_counters fresh = total_counters(pool);
    assert_int_equal(fresh.jobs + fresh.launches + fresh.bytes_up + fresh.bytes_down, 0);
    double *pinned = memset(test_alloc(pool, TEST_PINNED, 0, MIB), 0, MIB);
    double *pageable = calloc(5, MIB);
    char *device = test_alloc(pool, TEST_DEVICE, 0, 6 * MIB);
    assert_ok(test_finish(submit_copy(pool, device, pinned, MIB, NULL)));
    assert_ok(test_finish(submit_copy(pool, device, pageable, 5 * MIB, NULL)));
    assert_ok(test_finish(submit_copy(pool, pinned, device, 1000, NULL)));
    assert_ok(test_finish(submit_copy(pool, pageable, device, 3 * MIB, NULL)));
    assert_ok(test_finish(submit_copy(pool, device + 5 * MIB, device, 77, NULL)));
    gpupool_result result;
    assert_ok(gpupool_reduce(pool,
                             GPUPOOL_REDUCTION(.op = GPUPOOL_DOT, .x = device, .y = device,
                                               .n = 100, .on = GPUPOOL_WORKER(0)),
                             &result));
    assert_ok(gpupool_launch(pool, GPUPOOL_CALL(.function = test_launch_nothing)));

    const gpupool_counters total = total_counters(pool);
    assert_int_equal(total.jobs, 7);
    assert_true(total.launches >= 7);
    assert_int_equal(total.bytes_reduced, 1600);
    const size_t gpu = test_on(ON_GPUS);
    assert_int_equal(total.bytes_up, gpu * 6 * MIB);
    assert_int_equal(total.bytes_down, gpu * (3 * MIB + 1000));
    assert_int_equal(total.bytes_peer, gpu * 77);
    const gpupool_counters first = test_counters(pool, 0);
    assert_int_equal(first.bytes_up, total.bytes_up);
    assert_int_equal(first.upload_ns > 0 && first.download_ns > 0, gpu);
    assert_true(first.copy_ns >= first.upload_ns && first.copy_ns >= first.download_ns);
    assert_ok(gpupool_destroy(pool));
    free(pageable);
}

/* A loaded machine makes everything longer, so the times have lower bounds, and upper ones only
 * against each other. */
TEST(counters_tell_computing_from_idling_and_queueing, ON_ONE_DEVICE) {
    int64_t duration_ns = 20 * MILLISECOND;
    const uint64_t least_ns = 19 * MILLISECOND;
    gpupool *pool = test_pool(GPUPOOL_CONFIG(.compute_lanes = 1));
    const gpupool_call *busy = GPUPOOL_CALL(.function = test_launch_busy, .argument = &duration_ns,
                                            .on = GPUPOOL_WORKER(0));
    gpupool_job *jobs[2];
    for (size_t i = 0; i < COUNT(jobs); i++)
        assert_ok(gpupool_submit_launch(pool, busy, NULL, &jobs[i]));
    for (size_t i = 0; i < COUNT(jobs); i++) {
        const gpupool_job_info info = finish_with_info(jobs[i]);
        assert_int_equal(info.worker, 0);
        assert_true(0 < info.submitted_ns && info.submitted_ns <= info.started_ns);
        assert_true(info.started_ns <= info.work_begin_ns && info.work_end_ns <= info.ended_ns);
        assert_true(info.work_begin_ns < info.work_end_ns && info.ended_ns <= test_now_ns());
    }
    const gpupool_counters worked = test_counters(pool, 0);
    assert_in_range(worked.compute_ns, 2 * least_ns, worked.elapsed_ns);
    assert_int_equal(worked.copy_ns, 0);
    assert_true(worked.queued_ns > 0);
    assert_true(worked.compute_ns + worked.idle_ns <= worked.elapsed_ns);

    test_sleep_ns(duration_ns);
    const gpupool_counters rested = test_counters(pool, 0);
    assert_int_equal(rested.compute_ns, worked.compute_ns);
    assert_true(rested.idle_ns >= worked.idle_ns + least_ns);
    /* On a loaded machine the worker may not have fallen asleep yet. */
    while (test_counters(pool, 0).wakeups == rested.wakeups)
        assert_ok(gpupool_launch(pool, busy));
    assert_ok(gpupool_destroy(pool));
}

#if TEST_HAS_STANDIN
/* CUDA spins in a call that finds its stream's queue full, and the worker then hears no job. */
TEST(jobs_that_cannot_fuse_do_not_fill_a_launch_queue, ON_STANDIN_1) {
    enum {
        TILES = 2048,
        PITCH = 16
    };
    gpupool *pool = test_pool(NULL);
    const char *from = test_alloc(pool, TEST_PINNED, 0, (size_t)2 * PITCH);
    char *to = test_alloc(pool, TEST_DEVICE, 0, (size_t)TILES * PITCH);
    test_gate *gate = test_gate_create();
    gpupool_job *held = test_hold(pool, 0, gate);
    for (size_t i = 0; i < TILES; i++)
        assert_ok(gpupool_submit_copy(pool,
                                      GPUPOOL_TRANSFER(.to = to + i * PITCH, .from = from,
                                                       .bytes = 8, .rows = 2, .from_pitch = PITCH),
                                      GPUPOOL_OPTIONS(.after = &held, .after_count = 1), NULL));
    for (int turn = 0; turn < 200; turn++)
        assert_ok(gpupool_launch(pool, GPUPOOL_CALL(.function = test_launch_nothing)));
    test_gate_open(gate);
    assert_ok(test_finish(held));
    assert_ok(gpupool_destroy(pool));
    assert_int_equal(standin_get_counts().spins, 0);
    test_gate_destroy(gate);
}
#endif
