/* Finding the block at an address. For the pool's own memory this is quicker than asking CUDA, and
 * knows the exact extent. */
#include "memory/memory.h"

#include <stdlib.h>
#include <string.h>

/* The number of blocks that start at or before the address. */
static size_t rank(const gp_memory *memory, uintptr_t address) {
    size_t low = 0;
    size_t high = memory->count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (memory->index[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

gp_block *gp_index_find(const gp_memory *memory, const void *address) {
    const size_t before = rank(memory, (uintptr_t)address);
    if (before == 0)
        return NULL;
    const gp_index_entry *const entry = &memory->index[before - 1];
    return (uintptr_t)address - entry->address < entry->block->class.capacity ? entry->block : NULL;
}

bool gp_index_add(gp_memory *memory, gp_block *block) {
    if (memory->count == memory->capacity) {
        const size_t capacity = memory->capacity ? 2 * memory->capacity : 64;
        gp_index_entry *const grown = realloc(memory->index, capacity * sizeof *grown);
        if (!grown)
            return false;
        memory->index = grown;
        memory->capacity = capacity;
    }
    const size_t at = rank(memory, (uintptr_t)block->address);
    memmove(&memory->index[at + 1], &memory->index[at],
            (memory->count - at) * sizeof *memory->index);
    memory->index[at] = (gp_index_entry){(uintptr_t)block->address, block};
    memory->count++;
    return true;
}

void gp_index_remove(gp_memory *memory, const gp_block *block) {
    const size_t after = rank(memory, (uintptr_t)block->address);
    memmove(&memory->index[after - 1], &memory->index[after],
            (memory->count - after) * sizeof *memory->index);
    memory->count--;
}

gpupool_status gp_memory_locate(gp_memory *memory, const char *name, const void *address,
                                gp_location *location) {
    pthread_mutex_lock(&memory->lock);
    const gp_block *const block = gp_index_find(memory, address);
    const bool freed = block && block->state == GP_BLOCK_CACHED;
    if (block) {
        const size_t offset = (size_t)((const char *)address - block->address);
        const bool on_device = block->class.kind == GP_DEVICE;
        *location = (gp_location){
            .kind = block->class.kind,
            .device = on_device ? memory->sched->workers[block->class.worker].device : -1,
            .owner = block->class.worker,
            .room = offset < block->bytes ? block->bytes - offset : 0,
        };
    }
    pthread_mutex_unlock(&memory->lock);
    if (freed)
        return gp_fail(GPUPOOL_ERROR_INVALID, "%s points to memory that has been freed", name);
    if (!block && memory->locator)
        *location = gp_gpus->locate(memory->locator, address);
    else if (!block)
        *location = (gp_location){.kind = GP_PAGEABLE, .device = -1, .owner = -1, .room = SIZE_MAX};
    if (location->refusal != 0)
        return gp_fail(GPUPOOL_ERROR_CUDA, "CUDA could not say whose memory %s is (error %d)", name,
                       location->refusal);
    return GPUPOOL_OK;
}
