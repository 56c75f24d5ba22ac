/* The memory of jobs. Some is kept for reuse, since malloc is slow for memory that one thread takes
 * and another gives back.
 *
 * Any thread pushes an ended job on `returned` without a lock. A submitter takes that whole list at
 * once, so the two sides share a cache line only now and then. */
#include "sched/private.h"

#include <stdlib.h>
#include <string.h>

enum {
    /* The returned jobs are taken only once there are this many, so that it happens seldom. */
    FEWEST_TAKEN = 64,
    /* This covers a few full batches, and keeps a store to about 2 MiB. */
    MOST_RETURNED = 2048
};

static char no_memory_message[] = "the job failed, and there was no memory to say why";

static gp_store *store_of(const gp_sched *sched, int home) {
    return &sched->stores[gp_home_index(sched, home)];
}

gpupool_job *gp_job_allocate(const gp_sched *sched, int home) {
    gp_store *const store = store_of(sched, home);
    pthread_mutex_lock(&store->lock);
    if (!store->spare && store->returned_count >= FEWEST_TAKEN) {
        store->returned_count = 0;
        store->spare = atomic_exchange(&store->returned, NULL);
    }
    gpupool_job *const job = store->spare;
    if (job)
        store->spare = job->next;
    if (store->spare)
        gp_job_prefetch(store->spare);
    pthread_mutex_unlock(&store->lock);
    return job ? job : malloc(sizeof *job);
}

void gp_free_state(const gp_job_type *type, void *state) {
    (type && type->free_state ? type->free_state : free)(state);
}

void gp_job_free_work(gpupool_job *job) {
    if (job->items != &job->item)
        free(job->items);
    if (job->edges != job->inline_edges)
        free(job->edges);
    if (job->state != job->inline_state)
        gp_free_state(job->type, job->state);
    job->item_count = 0;
    job->edge_count = 0;
}

void gp_job_drop_mark(const gpupool_job *job) {
    if (job->mark.event)
        job->sched->workers[0].backend->drop_mark(&job->mark);
}

void gp_job_discard(gpupool_job *job) {
    gp_job_free_work(job);
    gp_job_drop_mark(job);
    gp_job_unreference(job);
}

static void free_message(const gpupool_job *job) {
    if (job->message != no_memory_message)
        free(job->message);
}

void gp_job_set_message(gpupool_job *job, const char *message) {
    const size_t size = strlen(message) + 1;
    char *const copy = malloc(size);
    free_message(job);
    job->message = copy ? memcpy(copy, message, size) : no_memory_message;
}

/* Returns whether the reference was the last, so that the memory is free for other use. */
static bool drop_reference(gpupool_job *job) {
    if (job->references > 1 && --job->references > 0)
        return false;
    free_message(job);
    pthread_mutex_destroy(&job->lock);
    return true;
}

void gp_job_unreference(gpupool_job *job) {
    if (drop_reference(job))
        free(job);
}

/* The count is only approximate. If it is too high, a submitter just takes the list sooner. */
void gp_job_recycle(gpupool_job *job) {
    gp_store *const store = store_of(job->sched, job->home);
    if (!drop_reference(job))
        return;
    const unsigned count = store->returned_count;
    if (count >= MOST_RETURNED) {
        free(job);
        return;
    }
    job->next = atomic_load_explicit(&store->returned, memory_order_relaxed);
    while (!atomic_compare_exchange_weak(&store->returned, &job->next, job))
        continue;
    atomic_store_explicit(&store->returned_count, count + 1, memory_order_relaxed);
}

static void free_all(gpupool_job *job) {
    while (job) {
        gpupool_job *const next = job->next;
        free(job);
        job = next;
    }
}

void gp_store_empty(gp_store *store) {
    free_all(store->returned);
    free_all(store->spare);
}
