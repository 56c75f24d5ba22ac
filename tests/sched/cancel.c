/* Cancelling jobs, before and against their start. */
#include "stage.h"

TEST(a_cancelled_job_touches_nothing_and_ends_once, ON_ALL) {
    enum {
        WORDS = 1 << 17
    };
    gpupool *pool = test_pool(NULL);
    uint64_t *words = counting_words(pool, TEST_DEVICE, 0, WORDS, 1);
    uint64_t *host = counting_words(pool, TEST_PAGEABLE, 0, WORDS, 9);
    gpupool_result result = {.integer = -1};
    atomic_int calls = 0;
    outcome seen[3] = {{0}};
    gpupool_job *jobs[3];
    parking place;
    park(&place, pool, 0);
    jobs[0] = start(pool, 0, launch_count, &calls, RECORD(&seen[0]));
    assert_ok(gpupool_submit_reduce(pool, SUM_OF(words, WORDS, .on = GPUPOOL_WORKER(0)),
                                    RECORD(&seen[1]), &result, &jobs[1]));
    gpupool_options *options = RECORD(&seen[2]);
    options->after = &place.job;
    options->after_count = 1;
    assert_ok(gpupool_submit_copy(
        pool, GPUPOOL_TRANSFER(.to = host, .from = words, .bytes = WORDS * sizeof *words), options,
        &jobs[2]));
    for (int i = 0; i < 3; i++) {
        assert_ok(gpupool_job_cancel(jobs[i]));
    }
    assert_ok(unpark(&place));
    for (int i = 0; i < 3; i++) {
        assert_error(call_wait(jobs[i]), GPUPOOL_ERROR_CANCELLED, "cancel");
        assert_ended_once(&seen[i], GPUPOOL_ERROR_CANCELLED);
        assert_int_equal(job_info(jobs[i]).started_ns, 0);
        gpupool_job_release(jobs[i]);
    }
    assert_int_equal(calls, 0);
    assert_int_equal(result.integer, -1);
    assert_int_equal(host[0], 9);
    test_free(pool, TEST_PAGEABLE, host);
    assert_ok(gpupool_destroy(pool));
}

TEST(a_started_or_ended_job_cannot_be_cancelled, ON_ALL) {
    gpupool *pool = test_pool(NULL);
    parking place;
    park(&place, pool, 0);
    assert_status(gpupool_job_cancel(place.job), GPUPOOL_ERROR_STARTED);
    parking_open(&place);
    assert_ok(call_wait(place.job));
    assert_status(gpupool_job_cancel(place.job), GPUPOOL_ERROR_STARTED);
    assert_ok(test_finish(place.job));
    assert_status(gpupool_job_cancel(NULL), GPUPOOL_ERROR_INVALID);
    assert_ok(gpupool_destroy(pool));
}

TEST(a_cancelled_job_ends_after_its_predecessor_and_fails_its_follower, ON_ALL) {
    gpupool *pool = test_pool(NULL);
    atomic_int calls = 0;
    parking place;
    park(&place, pool, spare_worker(pool));
    gpupool_job *middle = start(pool, 0, launch_count, &calls, AFTER(place.job));
    gpupool_job *last = start(pool, 0, launch_count, &calls, AFTER(middle));
    assert_ok(gpupool_job_cancel(middle));
    assert_ok(gpupool_job_cancel(middle));
    assert_ok(test_finish(start(pool, 0, test_launch_nothing, NULL, NULL)));
    assert_pending(middle);
    assert_pending(last);
    assert_ok(unpark(&place));
    assert_status(test_finish(last), GPUPOOL_ERROR_PREDECESSOR);
    assert_status(test_finish(start(pool, 0, launch_count, &calls, AFTER(middle))),
                  GPUPOOL_ERROR_PREDECESSOR);
    assert_status(test_finish(middle), GPUPOOL_ERROR_CANCELLED);
    assert_int_equal(calls, 0);
    assert_ok(gpupool_destroy(pool));
}

/* On a GPU the follower is free to be enqueued behind the held job, but its worker is parked. */
TEST(a_job_cancelled_behind_running_work_waits_for_that_work, ON_GPUS) {
    gpupool *pool = test_pool(NULL);
    test_gate *gate = test_gate_create();
    atomic_int calls = 0;
    gpupool_job *held = test_hold(pool, 0, gate);
    parking place;
    park(&place, pool, 0);
    gpupool_job *follower = start(pool, 0, launch_count, &calls, AFTER(held));
    assert_ok(gpupool_job_cancel(follower));
    parking_open(&place);
    assert_pending(follower);
    test_gate_open(gate);
    assert_status(test_finish(follower), GPUPOOL_ERROR_CANCELLED);
    assert_true(gpupool_job_test(held));
    assert_ok(test_finish(held));
    assert_ok(test_finish(place.job));
    assert_int_equal(calls, 0);
    test_gate_destroy(gate);
    assert_ok(gpupool_destroy(pool));
}

TEST(cancel_against_start_has_one_winner, ON_ALL) {
    enum {
        JOBS = 16
    };
    gpupool *pool = test_pool(NULL);
    for (int round = 0; round < 60; round++) {
        atomic_int calls[JOBS] = {0};
        outcome seen[JOBS] = {{0}};
        gpupool_job *jobs[JOBS];
        bool cancelled[JOBS];
        parking place;
        park(&place, pool, 0);
        for (int i = 0; i < JOBS; i++) {
            jobs[i] = start(pool, 0, launch_count, &calls[i], RECORD(&seen[i]));
        }
        /* The worker works forwards and this thread backwards, so the two meet somewhere. */
        parking_open(&place);
        for (const int64_t until = test_now_ns() + round * 1000; test_now_ns() < until;) {
        }
        for (int i = JOBS - 1; i >= 0; i--) {
            const gpupool_status status = gpupool_job_cancel(jobs[i]);
            cancelled[i] = status == GPUPOOL_OK;
            assert_true(cancelled[i] || status == GPUPOOL_ERROR_STARTED);
        }
        for (int i = 0; i < JOBS; i++) {
            const gpupool_status expected = cancelled[i] ? GPUPOOL_ERROR_CANCELLED : GPUPOOL_OK;
            assert_status(test_finish(jobs[i]), expected);
            assert_ended_once(&seen[i], expected);
            assert_int_equal(calls[i], !cancelled[i]);
        }
        assert_ok(test_finish(place.job));
    }
    assert_ok(gpupool_destroy(pool));
}
