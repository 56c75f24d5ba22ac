/* Allocating and freeing. A hit in the cache costs a lock. A miss runs on a thread of its own and
 * an eviction on a host worker, so that neither holds up a GPU worker. */
#include "memory/memory.h"

#include "sched/thread.h"

#include <stdlib.h>

enum {
    BUSY_SLACK_BYTES = 1024 * 1024 * 1024
};

gpupool_status gp_memory_init(gp_memory *memory, gp_sched *sched, gp_locator locator) {
    const size_t cache_count = 2 * (size_t)sched->worker_count;
    *memory = (gp_memory){.sched = sched, .locator = locator, .heap_start = gp_heap_find_start()};
    pthread_mutex_init(&memory->lock, NULL);
    pthread_cond_init(&memory->released, NULL);
    memory->caches = calloc(cache_count, sizeof *memory->caches);
    if (!memory->caches)
        return gp_fail(GPUPOOL_ERROR_NO_MEMORY, "no memory for the pool's caches");
    for (size_t i = 0; i < cache_count; i++)
        TAILQ_INIT(&memory->caches[i].blocks);
    return GPUPOOL_OK;
}

void gp_memory_clear(gp_memory *memory) {
    while (memory->count > 0)
        gp_block_destroy(memory->index[--memory->count].block);
    while (memory->pins) {
        gp_pin *const pin = memory->pins;
        memory->pins = pin->next;
        if (memory->sched->gpu_count > 0)
            (void)gp_gpus->unpin(gp_memory_pinner(memory), pin->address);
        free(pin);
    }
}

void gp_memory_destroy(gp_memory *memory) {
    if (!memory->sched)
        return;
    free(memory->index);
    free(memory->caches);
    pthread_cond_destroy(&memory->released);
    pthread_mutex_destroy(&memory->lock);
}

typedef struct order {
    gp_memory *memory;
    gp_block_class class;
    size_t bytes;
    void **pointer;
} order;

static gpupool_status create_block(void *argument) {
    const order *const self = argument;
    return gp_block_create(self->memory, &self->class, self->bytes, self->pointer);
}

gpupool_status gp_memory_allocate(gp_memory *memory, const gpupool_allocation *allocation,
                                  int worker, void **pointer) {
    gp_sched *const sched = memory->sched;
    order self = {memory, {.kind = GP_PAGEABLE, .worker = worker}, allocation->bytes, pointer};
    if (allocation->kind == GPUPOOL_DEVICE && gp_sched_is_gpu(sched, worker)) {
        const gpupool_status status = gp_sched_need_worker(sched, worker);
        if (status != GPUPOOL_OK)
            return status;
        self.class.kind = GP_DEVICE;
    } else {
        if (allocation->kind == GPUPOOL_PINNED && sched->gpu_count > 0)
            self.class.kind = GP_PINNED;
        self.class.policy = allocation->memory;
        self.class.node = allocation->memory_node;
    }
    self.class.capacity = gp_cache_capacity(memory, self.class.kind, self.bytes);
    const gp_block *const block = gp_cache_take(memory, &self.class, self.bytes);
    if (!block)
        return gp_thread_run_aside(create_block, &self);
    *pointer = block->address;
    return GPUPOOL_OK;
}

static const gp_job_kind trim_kind = {.begin = gp_job_begin_part};

static gpupool_job *create_chore(gp_memory *memory,
                                 int (*function)(const gpupool_context *, void *)) {
    gpupool_job *const job = gp_job_create(memory->sched, 1);
    if (!job)
        return NULL;
    job->kind = &trim_kind;
    job->internal = true;
    gp_part_aim(&job->part, GP_ANY_HOST, GP_TASK_CALL, GP_ROLE_COMPUTE);
    job->part.task.call = (gp_call_task){.function = function, .argument = memory};
    return job;
}

static int trim_while_idle(const gpupool_context *context, void *argument) {
    gp_memory *const memory = argument;
    const size_t bound = memory->sched->config.cache_bytes;
    (void)context;
    gp_cache_trim(memory, bound, bound);
    return 0;
}

/* Unpinning waits for the device and holds up every launch meanwhile. So pinned memory is left
 * until the pool is idle, unless there is very much of it. */
static int trim(const gpupool_context *context, void *argument) {
    gp_memory *const memory = argument;
    const size_t bound = memory->sched->config.cache_bytes;
    const size_t slack =
        memory->sched->gpu_count > 0 && bound < SIZE_MAX / 2 ? BUSY_SLACK_BYTES : 0;
    (void)context;
    /* One worker serves every request, so that the others stay free however long it takes. */
    size_t left = 0;
    for (unsigned requests = memory->trim_requests++ == 0; requests > 0;
         requests = atomic_fetch_sub(&memory->trim_requests, requests) - requests)
        left = gp_cache_trim(memory, bound, bound + slack);
    if (left <= bound)
        return 0;
    gpupool_job *const job = create_chore(memory, trim_while_idle);
    if (job && !gp_job_submit_when_idle(job))
        gp_job_unreference(job);
    return 0;
}

/* The predecessor's failure is no reason to keep the block. */
static void conclude_free(gpupool_job *job) {
    gp_block *const block = job->subject;
    job->subject = NULL;
    job->status = GPUPOOL_OK;
    if (block && gp_cache_put(block))
        gp_job_begin_part(job);
}

static const gp_job_kind free_kind = {.conclude = conclude_free};

/* Submits a job that frees `block` after `after`, or with neither, one that only trims. */
static gpupool_status submit_chore(gp_memory *memory, gp_block *block, gpupool_job *after) {
    gpupool_status status = gp_crew_need_hosts(memory->sched);
    if (status != GPUPOOL_OK)
        return status;
    gpupool_job *const job = create_chore(memory, trim);
    if (!job)
        return GPUPOOL_ERROR_NO_MEMORY;
    if (block)
        job->kind = &free_kind;
    job->subject = block;
    gp_job_follow(job, after);
    status = gp_job_submit(job, NULL, &(gpupool_options){0});
    if (status != GPUPOOL_OK)
        gp_job_unreference(job);
    return status;
}

static gp_block *change_state(gp_memory *memory, const void *pointer, gp_block_state from,
                              gp_block_state to) {
    pthread_mutex_lock(&memory->lock);
    gp_block *block = gp_index_find(memory, pointer);
    if (block && block->address == pointer && block->state == from)
        block->state = to;
    else
        block = NULL;
    pthread_mutex_unlock(&memory->lock);
    return block;
}

gpupool_status gp_memory_free(gp_memory *memory, void *pointer, gpupool_job *after) {
    /* It would wait for the host workers to start, and may be one of them. */
    if (gp_this_thread.in_hook && after && after->state != GP_JOB_ENDED)
        return gp_fail(GPUPOOL_ERROR_INVALID, "a hook cannot free after an unfinished job");
    gp_block *const block = change_state(memory, pointer, GP_BLOCK_LIVE, GP_BLOCK_DOOMED);
    if (!block)
        return gp_fail(
            GPUPOOL_ERROR_INVALID,
            "pointer %p did not come from this pool's gpupool_alloc, or is freed already", pointer);
    if (!after || after->state == GP_JOB_ENDED) {
        /* If the trim cannot be had now, the next one or destroy does its work. */
        if (gp_cache_put(block) && !gp_this_thread.in_hook)
            (void)submit_chore(memory, NULL, NULL);
        return GPUPOOL_OK;
    }
    const gpupool_status status = submit_chore(memory, block, after);
    if (status == GPUPOOL_OK || status == GPUPOOL_ERROR_CLOSED) /* destroy frees it */
        return GPUPOOL_OK;
    change_state(memory, pointer, GP_BLOCK_DOOMED, GP_BLOCK_LIVE);
    return status;
}
