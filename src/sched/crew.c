/* Starting and stopping workers. Each step is an order that they all carry out at once. */
#include "sched/sched.h"
#include "sched/thread.h"

#include <stdio.h>

/* The workers [first, end). */
typedef struct crew {
    gp_worker *first;
    gp_worker *end;
} crew;

static void *obey(void *argument) {
    gp_worker *const worker = argument;
    gp_thread_begin(worker->sched, "gpupool-%s%d", gp_worker_is_host(worker) ? "host" : "gpu",
                    worker->index);
    for (;;) {
        gp_semaphore_wait(&worker->ordered);
        if (!worker->order)
            return NULL;
        gp_failure_capture(&worker->reply, worker->order(worker));
        sem_post(&worker->obeyed);
    }
}

static void give(crew workers, gp_order order) {
    for (gp_worker *worker = workers.first; worker < workers.end; worker++) {
        if (worker->alive) {
            worker->order = order;
            sem_post(&worker->ordered);
        }
    }
}

/* Waits for all, and returns the first failure. */
static gpupool_status await_replies(crew workers) {
    gpupool_status status = GPUPOOL_OK;
    for (gp_worker *worker = workers.first; worker < workers.end; worker++) {
        if (!worker->alive)
            continue;
        gp_semaphore_wait(&worker->obeyed);
        if (status == GPUPOOL_OK)
            status = gp_failure_raise(&worker->reply);
    }
    return status;
}

static gpupool_status carry_out(crew workers, gp_order order) {
    give(workers, order);
    return await_replies(workers);
}

/* Binding comes first, so that the context and every page are made in the right place. */
static gpupool_status open_engine(gp_worker *worker) {
    const gp_sched *const sched = worker->sched;
    const gp_engine_setup setup = {
        .placement = sched->placement,
        .worker = worker->index,
        .device = worker->device,
        .compute_lanes = sched->config.compute_lanes,
        .nonblocking_streams = sched->config.nonblocking_streams,
    };
    const gpupool_status status = gp_placement_bind(sched->placement, worker->index);
    return status != GPUPOOL_OK ? status : worker->backend->open(&setup, &worker->engine);
}

static gpupool_status close_engine(gp_worker *worker) {
    if (worker->engine)
        worker->backend->close(worker->engine);
    worker->engine = NULL;
    return GPUPOOL_OK;
}

static gpupool_status finish_hook(const gp_worker *worker) {
    return worker->backend->finish_hook ? worker->backend->finish_hook(worker->engine) : GPUPOOL_OK;
}

static gpupool_status run_start_hook(gp_worker *worker) {
    const gpupool_config *const config = &worker->sched->config;
    const gpupool_context context = gp_worker_context(worker, 0);
    worker->state = NULL;
    gp_this_thread.in_hook = true;
    const int code = config->start ? config->start(&context, config->user, &worker->state) : 0;
    gp_this_thread.in_hook = false;
    worker->backend->resume(worker->engine);
    const gpupool_status status = config->start ? finish_hook(worker) : GPUPOOL_OK;
    if (code != 0)
        return gp_fail(GPUPOOL_ERROR_FUNCTION, "the start hook returned %d on worker %d", code,
                       worker->index);
    worker->hooked = true;
    return status;
}

static gpupool_status run_stop_hook(gp_worker *worker) {
    const gpupool_config *const config = &worker->sched->config;
    if (worker->hooked && config->stop) {
        const gpupool_context context = gp_worker_context(worker, 0);
        gp_this_thread.in_hook = true;
        config->stop(&context, config->user);
        gp_this_thread.in_hook = false;
        (void)finish_hook(worker);
    }
    worker->hooked = false;
    return GPUPOOL_OK;
}

static void dismiss(crew workers, gp_order clean) {
    carry_out(workers, run_stop_hook);
    for (gp_worker *worker = workers.first; clean && worker < workers.end; worker++) {
        if (worker->alive) {
            carry_out((crew){worker, worker + 1}, clean);
            break;
        }
    }
    carry_out(workers, close_engine);
    give(workers, NULL);
    for (gp_worker *worker = workers.first; worker < workers.end; worker++) {
        if (worker->alive)
            pthread_join(worker->thread, NULL);
        worker->alive = false;
    }
}

/* Every engine is open before any hook runs, as a hook may allocate on any worker. */
static gpupool_status muster(crew workers) {
    gpupool_status status = GPUPOOL_OK;
    for (gp_worker *worker = workers.first; worker < workers.end && status == GPUPOOL_OK;
         worker++) {
        status = gp_thread_start(obey, worker, &worker->thread);
        worker->alive = status == GPUPOOL_OK;
    }
    if (status == GPUPOOL_OK)
        status = carry_out(workers, open_engine);
    if (status == GPUPOOL_OK)
        status = carry_out(workers, run_start_hook);
    if (status != GPUPOOL_OK)
        return status;
    for (gp_worker *worker = workers.first; worker < workers.end; worker++)
        worker->serving = true;
    give(workers, gp_worker_serve);
    return GPUPOOL_OK;
}

static crew hosts_of(gp_sched *sched) {
    return (crew){sched->workers + sched->gpu_count, sched->workers + sched->worker_count};
}

gpupool_status gp_crew_start(gp_sched *sched) {
    if (sched->gpu_count > 0)
        return muster((crew){sched->workers, sched->workers + sched->gpu_count});
    const gpupool_status status = muster(hosts_of(sched));
    sched->hosts_started = status == GPUPOOL_OK;
    return status;
}

/* After a failure the next job that needs them tries again. */
gpupool_status gp_crew_need_hosts(gp_sched *sched) {
    if (atomic_load_explicit(&sched->hosts_started, memory_order_acquire))
        return GPUPOOL_OK;
    pthread_mutex_lock(&sched->hosts_lock);
    const gpupool_status status = sched->hosts_started ? GPUPOOL_OK : muster(hosts_of(sched));
    if (status == GPUPOOL_OK)
        sched->hosts_started = true;
    else
        dismiss(hosts_of(sched), NULL);
    pthread_mutex_unlock(&sched->hosts_lock);
    return status;
}

void gp_crew_stop(gp_sched *sched, gp_order clean) {
    const crew everyone = {sched->workers, sched->workers + sched->worker_count};
    gp_lock(sched);
    for (gp_worker *worker = everyone.first; worker < everyone.end; worker++) {
        worker->stopping = true;
        gp_worker_wake(worker);
    }
    gp_unlock(sched);
    for (gp_worker *worker = everyone.first; worker < everyone.end; worker++)
        if (worker->serving)
            gp_semaphore_wait(&worker->obeyed);
    dismiss(everyone, clean);
}
