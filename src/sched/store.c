/* The memory of jobs, reused so that a submit does not allocate.
 *
 * Any thread pushes a dead job on `returned` without a lock. Submitters take that whole list at
 * once, so the two sides share a cache line only now and then. */
#include "sched/sched.h"

#include <stdlib.h>
#include <string.h>

/* Reuse starts once there are this many jobs, so that the list that is taken is a long one. */
enum {
    CUSHION = 256
};

/* The value of `returned` once the pool is gone. */
static gpupool_job *closed_mark(gp_sched *sched) {
    return (gpupool_job *)(void *)sched;
}

static gpupool_job *take_spare(gp_sched *sched) {
    pthread_mutex_lock(&sched->spare_lock);
    if (!sched->spare && sched->references > CUSHION &&
        atomic_load_explicit(&sched->returned, memory_order_relaxed)) {
        atomic_store_explicit(&sched->returned_count, 0, memory_order_relaxed);
        sched->spare = atomic_exchange(&sched->returned, NULL);
    }
    gpupool_job *const job = sched->spare;
    if (job)
        sched->spare = job->next;
    if (sched->spare)
        gp_job_prefetch(sched->spare);
    pthread_mutex_unlock(&sched->spare_lock);
    return job;
}

gpupool_job *gp_job_create(gp_sched *sched, size_t edge_count) {
    gpupool_job *job = take_spare(sched);
    if (!job) {
        job = aligned_alloc(GP_CACHE_LINE, sizeof *job);
        if (!job) {
            gp_set_error("no memory for a job");
            return NULL;
        }
        atomic_fetch_add(&sched->references, 1);
    }
    memset(job, 0, offsetof(gpupool_job, part));
    job->sched = sched;
    atomic_init(&job->references, 1);
    job->home = GP_ANY_HOST;
    job->worker = -1;
    job->parts = &job->part;
    job->part.job = job;
    job->part.sibling = NULL;
    job->part.queue = NULL;
    job->label[0] = '\0';
    job->edges =
        edge_count > GP_INLINE_EDGES ? malloc(edge_count * sizeof *job->edges) : job->inline_edges;
    if (!job->edges) {
        gp_job_unreference(job);
        gp_set_error("no memory for a job with %zu predecessors", edge_count);
        return NULL;
    }
    return job;
}

static void discard(gpupool_job *job) {
    gp_sched *const sched = job->sched;
    free(job);
    gp_sched_unreference(sched);
}

void gp_job_unreference(gpupool_job *job) {
    gp_sched *const sched = job->sched;
    if (atomic_fetch_sub(&job->references, 1) != 1)
        return;
    if (job->edges != job->inline_edges)
        free(job->edges);
    free(job->plan);

    /* A burst of handles must not be kept for ever. The count is only approximate. */
    const size_t kept = atomic_load_explicit(&sched->returned_count, memory_order_relaxed);
    if (kept > 2 * sched->config.queue_depth) {
        discard(job);
        return;
    }
    atomic_store_explicit(&sched->returned_count, kept + 1, memory_order_relaxed);
    job->next = atomic_load_explicit(&sched->returned, memory_order_relaxed);
    do {
        if (job->next == closed_mark(sched)) {
            discard(job);
            return;
        }
    } while (!atomic_compare_exchange_weak(&sched->returned, &job->next, job));
}

static void discard_all(gpupool_job *job) {
    while (job) {
        gpupool_job *const next = job->next;
        discard(job);
        job = next;
    }
}

void gp_job_store_close(gp_sched *sched) {
    discard_all(atomic_exchange(&sched->returned, closed_mark(sched)));
    discard_all(sched->spare);
}
