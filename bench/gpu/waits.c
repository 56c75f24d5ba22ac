#include "gpu/waits.h"

#include <errno.h>
#include <pthread.h>
#include <time.h>

typedef enum handoff_state {
    HANDOFF_IDLE,
    HANDOFF_ASKED,
    HANDOFF_ENDING
} handoff_state;

typedef struct handoff {
    waited_calls *calls;
    pthread_t thread;
    pthread_mutex_t lock; /* guards `state` */
    pthread_cond_t changed;
    handoff_state state;
} handoff;

static int enqueue_kernel(const waited_calls *calls, void *stream) {
    return calls->kernel_ns ? gpu_kernels.busy(calls->kernel_ns, calls->elapsed_ns, stream)
                            : gpu_kernels.empty(stream);
}

int launch_waited(const gpupool_context *context, void *argument) {
    const waited_calls *const calls = argument;
    if (context->device >= 0)
        return enqueue_kernel(calls, context->stream);
    if (calls->kernel_ns) {
        const double begin = wall_seconds();
        struct timespec left = {.tv_sec = (time_t)(calls->kernel_ns / 1000000000),
                                .tv_nsec = (long)(calls->kernel_ns % 1000000000)};
        while (nanosleep(&left, &left) != 0 && errno == EINTR) {
            /* A signal came. */
        }
        *calls->elapsed_ns = (uint64_t)((wall_seconds() - begin) * 1e9);
    }
    return 0;
}

bool waited_kernel_ended(const waited_calls *calls) {
    return *calls->elapsed_ns + 1 >= calls->kernel_ns ||
           fixture_fail(calls->fixture, "wrong result: a wait ended before its kernel");
}

static bool launch_and_wait(const waited_calls *calls, bool spin) {
    const gpu_queue *const queue = &calls->fixture->queues[0];
    return fixture_cuda(calls->fixture, enqueue_kernel(calls, queue->stream)) &&
           fixture_cuda(calls->fixture, spin ? gpu_runtime.spin(queue) : gpu_runtime.sleep(queue));
}

static void handoff_set(handoff *shared, handoff_state state) {
    pthread_mutex_lock(&shared->lock);
    shared->state = state;
    pthread_mutex_unlock(&shared->lock);
    pthread_cond_signal(&shared->changed);
}

static handoff_state handoff_wait_while(handoff *shared, handoff_state state) {
    pthread_mutex_lock(&shared->lock);
    while (shared->state == state)
        pthread_cond_wait(&shared->changed, &shared->lock);
    const handoff_state next = shared->state;
    pthread_mutex_unlock(&shared->lock);
    return next;
}

static void *serve_handoffs(void *argument) {
    handoff *const shared = argument;
    fixture_use(shared->calls->fixture, 0);
    while (handoff_wait_while(shared, HANDOFF_IDLE) == HANDOFF_ASKED) {
        launch_and_wait(shared->calls, false);
        handoff_set(shared, HANDOFF_IDLE);
    }
    return NULL;
}

static void *serve_one_call(void *argument) {
    const waited_calls *const calls = argument;
    if (fixture_use(calls->fixture, 0))
        launch_and_wait(calls, true);
    return NULL;
}

static bool call_pool(waited_calls *calls) {
    fixture *const owner = calls->fixture;
    const gpupool_call *const call =
        GPUPOOL_CALL(.function = launch_waited, .argument = calls, .on = GPUPOOL_WORKER(0));
    if (calls->style == WAIT_POOL)
        return fixture_check(owner, gpupool_launch(owner->pool, call));
    gpupool_job *job = NULL;
    if (!fixture_check(owner, gpupool_submit_launch(owner->pool, call, NULL, &job)))
        return false;
    while (!gpupool_job_test(job)) {
        /* The spinning is what is measured. */
    }
    return fixture_finish(owner, &job);
}

static bool make_call(handoff *shared) {
    waited_calls *const calls = shared->calls;
    pthread_t thread;
    switch (calls->style) {
    case WAIT_POOL:
    case WAIT_POLL:
        return call_pool(calls);
    case WAIT_HANDOFF:
        handoff_set(shared, HANDOFF_ASKED);
        handoff_wait_while(shared, HANDOFF_ASKED);
        return !atomic_load(&calls->fixture->failed);
    case WAIT_THREAD:
        if (pthread_create(&thread, NULL, serve_one_call, calls) != 0)
            return fixture_fail(calls->fixture, "cannot start a thread");
        pthread_join(thread, NULL);
        return !atomic_load(&calls->fixture->failed);
    default:
        return launch_and_wait(calls, calls->style == WAIT_SPIN);
    }
}

static bool time_calls(handoff *shared, trial *figures) {
    const waited_calls *const calls = shared->calls;
    series latencies = {0};
    const double cpu_begin = cpu_seconds();
    const double wall_begin = wall_seconds();
    for (int call = 0; call < calls->calls; call++) {
        *calls->elapsed_ns = 0;
        const double begin = wall_seconds();
        if (!make_call(shared))
            return false;
        series_add(calls->fixture->run, &latencies, wall_seconds() - begin);
        if (!waited_kernel_ended(calls))
            return false;
    }
    const double cpu = cpu_seconds() - cpu_begin;
    figures->extra[0] = cpu / (wall_seconds() - wall_begin);
    figures->cpu_seconds = cpu / calls->calls;
    figures->seconds = series_median(&latencies);
    return true;
}

static bool make_calls(void *context, trial *figures) {
    handoff shared = {
        .calls = context, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    if (shared.calls->style != WAIT_HANDOFF)
        return time_calls(&shared, figures);
    if (pthread_create(&shared.thread, NULL, serve_handoffs, &shared) != 0)
        return fixture_fail(shared.calls->fixture, "cannot start a thread");
    /* The first call waits for the thread to start, so it is not timed. */
    const bool timed = make_call(&shared) && time_calls(&shared, figures);
    handoff_set(&shared, HANDOFF_ENDING);
    pthread_join(shared.thread, NULL);
    return timed;
}

variant waited_variant(const char *name, wait_style style, waited_calls calls) {
    waited_calls *const own = run_allocate(calls.fixture->run, 1, sizeof *own);
    *own = calls;
    own->style = style;
    return (variant){.name = name, .work = make_calls, .context = own};
}
