/* Getting blocks from CUDA and the system, and giving them back. */
#include "memory/memory.h"

#include <stdlib.h>

void *gp_memory_pinner(const gp_memory *memory) {
    const gp_sched *const sched = memory->sched;
    int index = 0;
    while (index + 1 < sched->gpu_count &&
           (!sched->workers[index].engine || sched->workers[index].faulted))
        index++;
    return sched->workers[index].engine;
}

static gpupool_status obtain(const gp_memory *memory, const gp_block_class *class, void **address) {
    const gp_sched *const sched = memory->sched;
    if (class->kind == GP_DEVICE)
        return gp_gpus->allocate(sched->workers[class->worker].engine, class->capacity, address);
    gp_placement_bind_beside(sched->placement, class->worker);
    gpupool_status status = gp_placement_map(sched->placement, class->worker, class->policy,
                                             class->node, class->capacity, address);
    if (status != GPUPOOL_OK || class->kind != GP_PINNED)
        return status;
    status = gp_gpus->pin(gp_memory_pinner(memory), *address, class->capacity);
    if (status != GPUPOOL_OK)
        gp_placement_unmap(*address, class->capacity);
    return status;
}

/* What the caches hold may be just what is missing. Only those of its kind can help, and unpinning
 * would wait for the device. */
static void empty_caches(gp_memory *memory, bool host) {
    gp_cache_trim(memory, host ? SIZE_MAX : 0, host ? 0 : SIZE_MAX);
    pthread_mutex_lock(&memory->lock);
    while (memory->releasing[host] > 0)
        pthread_cond_wait(&memory->released, &memory->lock);
    pthread_mutex_unlock(&memory->lock);
}

gpupool_status gp_block_create(gp_memory *memory, const gp_block_class *class, size_t bytes,
                               void **address) {
    gp_block *const block = malloc(sizeof *block);
    if (!block)
        return gp_fail(GPUPOOL_ERROR_NO_MEMORY, "no memory to keep track of an allocation");
    void *start = NULL;
    gpupool_status status = obtain(memory, class, &start);
    if (status == GPUPOOL_ERROR_NO_MEMORY) {
        empty_caches(memory, class->kind != GP_DEVICE);
        status = obtain(memory, class, &start);
    }
    if (status != GPUPOOL_OK) {
        free(block);
        return status;
    }

    *block = (gp_block){.memory = memory, .address = start, .bytes = bytes, .class = *class};
    pthread_mutex_lock(&memory->lock);
    const bool added = gp_index_add(memory, block);
    pthread_mutex_unlock(&memory->lock);
    if (!added) {
        gp_block_destroy(block);
        return gp_fail(GPUPOOL_ERROR_NO_MEMORY, "no memory to keep track of an allocation");
    }
    *address = start;
    return GPUPOOL_OK;
}

void gp_block_destroy(gp_block *block) {
    const gp_block_class *const class = &block->class;
    if (class->kind == GP_DEVICE)
        gp_gpus->release(block->memory->sched->workers[class->worker].engine, block->address);
    if (class->kind == GP_PINNED)
        (void)gp_gpus->unpin(gp_memory_pinner(block->memory), block->address);
    if (class->kind != GP_DEVICE)
        gp_placement_unmap(block->address, class->capacity);
    free(block);
}
