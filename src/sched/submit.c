/* A job is created, marks the stream that it follows, is admitted, and is accepted. */
#include "sched/private.h"

#include <stdlib.h>
#include <string.h>

static int home_of(const gp_job_spec *spec) {
    return spec->work ? spec->work->worker : spec->home;
}

static void describe(gpupool_job *job, const gp_job_spec *spec, const gpupool_options *options) {
    static const gp_job_type plain_type = {0};
    job->home = home_of(spec);
    job->type = spec->type ? spec->type : &plain_type;
    job->state = spec->state_size > 0 ? memcpy(job->inline_state, spec->state, spec->state_size)
                                      : spec->state;
    job->callback = options->callback;
    job->user = options->user;
    job->urgent = options->priority == GPUPOOL_URGENT;
    job->collect = options->collect;
    job->internal = spec->internal;
    job->one_gpu_task = spec->work && job->home >= 0 && job->home < job->sched->gpu_count;
    job->linkable = spec->linkable && job->one_gpu_task;
    const size_t length = options->label ? strnlen(options->label, sizeof job->label - 1) : 0;
    memcpy(job->label, options->label ? options->label : "", length);
    job->label[length] = '\0';
}

static bool add_items(gpupool_job *job, const gp_job_spec *spec) {
    const size_t count = spec->work ? 1 : spec->work_count;
    job->items = count > 1 ? malloc(count * sizeof *job->items) : &job->item;
    for (; job->items && job->item_count < count; job->item_count++) {
        job->items[job->item_count].job = job;
        job->items[job->item_count].under_way = false;
    }
    if (spec->work)
        job->item.work = *spec->work;
    return job->items != NULL;
}

static bool add_edges(gpupool_job *job, const gpupool_options *options) {
    const size_t count = options->after_count;
    job->edges = count > GP_INLINE_EDGES ? malloc(count * sizeof *job->edges) : job->inline_edges;
    for (size_t i = 0; job->edges && i < count; i++)
        if (options->after[i])
            job->edges[job->edge_count++] =
                (gp_edge){.predecessor = options->after[i], .follower = job, .on_device.lane = -1};
    return job->edges != NULL;
}

/* Returns a job with one reference that is not admitted yet, or null with a message. */
static gpupool_job *create(gp_sched *sched, const gp_job_spec *spec,
                           const gpupool_options *options) {
    gpupool_job *const job = gp_job_allocate(sched, home_of(spec));
    if (job) {
        memset(job, 0, offsetof(gpupool_job, item));
        job->sched = sched;
        job->pool_number = sched->pool_number;
        job->process = sched->process;
        job->enqueued.lane = -1;
        job->info.worker = -1;
        atomic_init(&job->references, 1);
        pthread_mutex_init(&job->lock, NULL);
        STAILQ_INIT(&job->followers);
        describe(job, spec, options);
        if (add_items(job, spec) && add_edges(job, options))
            return job;
        gp_job_discard(job);
    } else if (spec->state_size == 0) {
        gp_free_state(spec->type, spec->state);
    }
    gp_set_error("no memory for a job");
    return NULL;
}

static gpupool_status mark_stream(gpupool_job *job, void *stream, gp_busy_stream **spare) {
    const gpupool_status status = job->sched->workers[0].backend->mark_stream(
        gp_sched_stream(job->sched, stream), &job->mark);
    return status == GPUPOOL_OK && job->mark.event ? gp_stream_wait_prepare(job, spare) : status;
}

static gpupool_status admit(gpupool_job *job, const gpupool_options *options) {
    gp_sched *const sched = job->sched;
    gp_admission *const admission = &sched->admission;
    job->ticket.tally = job->internal ? gp_unbounded_tally(admission)
                                      : &admission->tallies.each[gp_home_index(sched, job->home)];
    job->ticket.epoch = gp_thread_belongs_to(sched) ? gp_thread_epoch() : 0;
    return gp_admit(admission, &job->ticket, options, &sched->exiting);
}

/* A thread that sleeps on the device's event itself saves one wake-up, but nothing else can wake
 * it. So the call must be a blocking one, which has no timeout. And it must be on the main thread,
 * since other threads have to wake when the process exits. A thread waits for one batch at a time,
 * so the job must not have several under way. */
static bool caller_can_wait(const gp_job_spec *spec, const gp_request *request) {
    return request->blocking && (spec->work || spec->sequential) && gp_thread_is_main();
}

gpupool_status gp_job_submit(gp_sched *sched, const gp_job_spec *spec, const gp_request *request) {
    const gpupool_options *const options = &request->options;
    gpupool_job *const job = create(sched, spec, options);
    if (!job)
        return GPUPOOL_ERROR_NO_MEMORY;
    gp_busy_stream *spare = NULL;
    gpupool_status status =
        options->after_stream ? mark_stream(job, options->after_stream, &spare) : GPUPOOL_OK;
    if (status == GPUPOOL_OK)
        status = admit(job, options);
    if (status != GPUPOOL_OK) {
        free(spare);
        gp_job_discard(job);
        return status == GPUPOOL_ERROR_CLOSED ? gp_fail_closed(sched->exiting) : status;
    }

    /* The job may end, and its callback may read the handle, as soon as it is accepted. */
    job->caller_waits = caller_can_wait(spec, request);
    if (sched->trace && !job->internal)
        job->trace_id = ++sched->last_trace_id;
    if (request->handle)
        *request->handle = job;
    if (request->handle || request->blocking)
        job->references++;
    gp_job_accept(job);
    if (spare)
        gp_stream_wait_add(job, spare);
    gp_jobs_run_deferred();
    if (!request->blocking)
        return GPUPOOL_OK;
    status = gp_job_await(job, GPUPOOL_FOREVER);
    gp_job_unreference(job);
    return status;
}

void gp_job_submit_when_idle(gp_sched *sched, const gp_job_spec *spec) {
    gpupool_job *const job = create(sched, spec, &(gpupool_options){0});
    gpupool_job *none = NULL;
    if (!job)
        return;
    job->ticket.tally = gp_unbounded_tally(&sched->admission);
    if (!atomic_compare_exchange_strong(&sched->idle_job, &none, job))
        gp_job_discard(job);
    gp_job_accept_if_idle(sched);
    gp_jobs_run_deferred();
}
