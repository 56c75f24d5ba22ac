/* Start and stop hooks, and the state that they keep for each worker. */
#include "stage.h"

enum {
    MOST_WORKERS = 8
};

/* Only its worker's thread touches this while the pool lives. */
typedef struct worker_state {
    int starts;
    int jobs;
    int stops;
    pthread_t thread;
    void *workspace; /* a word for each lane, as lanes run at once */
} worker_state;

typedef struct registry {
    worker_state workers[MOST_WORKERS];
    int refuser; /* the worker whose start hook fails, or -1 */
} registry;

static int on_start(const gpupool_context *context, void *user, void **state) {
    registry *all = user;
    worker_state *mine = &all->workers[context->worker];
    mine->starts++;
    mine->thread = pthread_self();
    if (context->worker == all->refuser) {
        return FAILURE_CODE;
    }
    assert_int_equal(context->stream != NULL, context->device >= 0);
    const gpupool_allocation *workspace =
        GPUPOOL_ALLOCATION(.bytes = context->lane_count * sizeof(uint64_t),
                           .on = GPUPOOL_WORKER(context->worker));
    assert_ok(gpupool_alloc(context->pool, workspace, &mine->workspace));
    *state = mine;
    return 0;
}

static void on_stop(const gpupool_context *context, void *user) {
    worker_state *mine = context->state;
    assert_ptr_equal(mine, &((registry *)user)->workers[context->worker]);
    assert_true(pthread_equal(mine->thread, pthread_self()));
    mine->stops++;
    assert_ok(gpupool_free(context->pool, mine->workspace, NULL));
}

static int launch_use_state(const gpupool_context *context, void *unused) {
    (void)unused;
    worker_state *mine = context->state;
    assert_true(pthread_equal(mine->thread, pthread_self()));
    assert_int_equal(mine->stops, 0);
    mine->jobs++;
    return test_enqueue_fill(context->stream, (uint64_t *)mine->workspace + context->lane, 1, 0);
}

#define HOOKED(all) GPUPOOL_CONFIG(.start = on_start, .stop = on_stop, .user = (all))

TEST(hooks_run_once_around_the_jobs_of_each_worker, ON_ALL) {
    registry all = {.refuser = -1};
    gpupool *pool = test_pool(HOOKED(&all));
    const int workers = gpupool_worker_count(pool);
    for (int worker = 0; worker < gpupool_gpu_count(pool); worker++) {
        assert_int_equal(all.workers[worker].starts, 1);
    }
    for (int i = 0; i < 10 * workers; i++) {
        gpupool_job_release(start(pool, i % workers, launch_use_state, NULL, NULL));
    }
    assert_ok(gpupool_destroy(pool));
    for (int worker = 0; worker < workers; worker++) {
        assert_int_equal(all.workers[worker].starts, 1);
        assert_int_equal(all.workers[worker].jobs, 10);
        assert_int_equal(all.workers[worker].stops, 1);
    }
}

TEST(a_host_worker_that_is_never_needed_runs_no_hook, ON_GPUS) {
    registry all = {.refuser = -1};
    gpupool *pool = test_pool(HOOKED(&all));
    const int spare = spare_worker(pool);
    assert_ok(test_finish(start(pool, 0, launch_use_state, NULL, NULL)));
    assert_ok(gpupool_destroy(pool));
    assert_int_equal(all.workers[spare].starts, 0);
    assert_int_equal(all.workers[spare].stops, 0);
}

TEST(a_failing_hook_fails_create_and_stops_the_other_workers, ON_ALL) {
    registry all = {.refuser = 1};
    const int devices[] = {0, 0, test_device_count() - 1};
    gpupool_config config = test_config(HOOKED(&all));
    if (test_on(ON_GPUS)) {
        config.devices = devices;
        config.device_count = 3;
    }
    gpupool *pool = (gpupool *)&all;
    assert_error(gpupool_create(&config, &pool), GPUPOOL_ERROR_FUNCTION, "77");
    assert_null(pool);
    assert_int_equal(all.workers[1].starts, 1);
    assert_int_equal(all.workers[1].stops, 0);
    assert_int_equal(all.workers[0].stops, all.workers[0].starts);
    assert_int_equal(all.workers[2].stops, all.workers[2].starts);
}

TEST(a_failing_hook_of_a_late_host_worker_fails_the_job_that_needed_it, ON_GPUS) {
    const int host = test_device_count() + 1;
    registry all = {.refuser = host};
    gpupool *pool = test_pool(HOOKED(&all));
    const gpupool_call *call =
        GPUPOOL_CALL(.function = launch_use_state, .on = GPUPOOL_WORKER(host));
    assert_error(gpupool_launch(pool, call), GPUPOOL_ERROR_FUNCTION, "77");
    assert_ok(test_finish(start(pool, 0, launch_use_state, NULL, NULL)));
    all.refuser = -1;
    assert_ok(gpupool_launch(pool, call));
    assert_ok(gpupool_destroy(pool));
    assert_int_equal(all.workers[host].starts, 2);
    assert_int_equal(all.workers[host].stops, 1);
    assert_int_equal(all.workers[host - 1].stops, all.workers[host - 1].starts);
}

static int fill_slowly(const gpupool_context *context, void *word, void **state) {
    (void)state;
    if (context->worker != 0) {
        return 0;
    }
    assert_ok(gpupool_alloc(context->pool, GPUPOOL_ALLOCATION(.bytes = sizeof(uint64_t)), word));
    return test_enqueue_busy(context->stream, 50 * MILLISECOND_NS) ||
           test_enqueue_fill(context->stream, *(void **)word, 1, 7);
}

TEST(what_a_start_hook_enqueues_comes_before_every_job, ON_GPUS) {
    void *word = NULL;
    uint64_t seen = 0;
    gpupool *pool = test_pool(GPUPOOL_CONFIG(.start = fill_slowly, .user = (void *)&word));
    assert_ok(
        gpupool_copy(pool, GPUPOOL_TRANSFER(.to = &seen, .from = word, .bytes = sizeof seen)));
    assert_int_equal(seen, 7);
    assert_ok(gpupool_destroy(pool));
}

typedef struct late_free {
    void *memory;
    gpupool_job *after;
} late_free;

static int try_to_free_later(const gpupool_context *context, void *user, void **state) {
    (void)state;
    const late_free *order = user;
    if (order->after) {
        assert_error(gpupool_free(context->pool, order->memory, order->after),
                     GPUPOOL_ERROR_INVALID, "hook");
    }
    return 0;
}

TEST(a_hook_cannot_free_after_an_unfinished_job, ON_STANDIN_1) {
    late_free order = {0};
    gpupool *pool = test_pool(GPUPOOL_CONFIG(.start = try_to_free_later, .user = &order));
    parking place;
    order.memory = test_alloc(pool, TEST_DEVICE, 0, 1);
    park(&place, pool, 0);
    order.after = place.job;
    assert_ok(test_finish(start(pool, spare_worker(pool), test_launch_nothing, NULL, NULL)));
    assert_ok(unpark(&place));
    assert_ok(gpupool_destroy(pool));
}

static void try_to_submit(const gpupool_context *context, void *refusals) {
    assert_status(gpupool_drain(context->pool), GPUPOOL_ERROR_WOULD_BLOCK);
    if (call_submit(context->pool) != GPUPOOL_OK) {
        atomic_fetch_add((atomic_int *)refusals, 1);
    }
}

static int try_to_submit_first(const gpupool_context *context, void *refusals, void **state) {
    (void)state;
    try_to_submit(context, refusals);
    return 0;
}

TEST(a_hook_cannot_submit_or_block, ON_ALL) {
    atomic_int refusals = 0;
    gpupool *pool = test_pool_of(
        1, GPUPOOL_CONFIG(.start = try_to_submit_first, .stop = try_to_submit, .user = &refusals));
    assert_ok(gpupool_destroy(pool));
    assert_int_equal(refusals, 2);
}
