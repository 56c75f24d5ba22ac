/* Freed blocks, kept within a bound for the next allocation of their class. */
#include "memory/memory.h"

enum {
    DEVICE_GRAIN = 256,
    HOST_GRAIN = 4096,
    CLASSES_PER_DOUBLING = 8
};

/* A block that can be cached is rounded up by an eighth at most, so that near sizes share it. */
size_t gp_cache_capacity(const gp_memory *memory, gp_memory_kind kind, size_t bytes) {
    size_t grain = kind == GP_DEVICE ? DEVICE_GRAIN : HOST_GRAIN;
    while (bytes <= memory->sched->config.cache_bytes && grain <= bytes / 2 / CLASSES_PER_DOUBLING)
        grain *= 2;
    return (bytes + grain - 1) / grain * grain;
}

static gp_cache *cache_of(const gp_memory *memory, const gp_block_class *class) {
    return &memory->caches[2 * class->worker + (class->kind != GP_DEVICE)];
}

static size_t bucket_of(const gp_block_class *class) {
    return class->capacity % GP_CACHE_BUCKETS;
}

static bool same_class(const gp_block_class *a, const gp_block_class *b) {
    return a->capacity == b->capacity && a->kind == b->kind && a->policy == b->policy &&
           a->node == b->node;
}

static void unlink_block(gp_cache *cache, gp_block *block) {
    TAILQ_REMOVE(&cache->blocks, block, by_age);
    LIST_REMOVE(block, by_size);
    cache->bytes -= block->class.capacity;
}

gp_block *gp_cache_take(gp_memory *memory, const gp_block_class *class, size_t bytes) {
    gp_cache *const cache = cache_of(memory, class);
    pthread_mutex_lock(&memory->lock);
    gp_block *block = LIST_FIRST(&cache->buckets[bucket_of(class)]);
    while (block && !same_class(&block->class, class))
        block = LIST_NEXT(block, by_size);
    if (block) {
        unlink_block(cache, block);
        block->state = GP_BLOCK_LIVE;
        block->bytes = bytes;
    }
    pthread_mutex_unlock(&memory->lock);
    return block;
}

bool gp_cache_put(gp_block *block) {
    gp_memory *const memory = block->memory;
    gp_cache *const cache = cache_of(memory, &block->class);
    const size_t bound = memory->sched->config.cache_bytes;
    pthread_mutex_lock(&memory->lock);
    block->state = GP_BLOCK_CACHED;
    /* One that can never fit must not push out those that do. */
    if (block->class.capacity > bound)
        TAILQ_INSERT_HEAD(&cache->blocks, block, by_age);
    else
        TAILQ_INSERT_TAIL(&cache->blocks, block, by_age);
    LIST_INSERT_HEAD(&cache->buckets[bucket_of(&block->class)], block, by_size);
    cache->bytes += block->class.capacity;
    const bool over = cache->bytes > bound;
    pthread_mutex_unlock(&memory->lock);
    return over;
}

static gp_block *evict(gp_memory *memory, gp_cache *cache, size_t bound) {
    pthread_mutex_lock(&memory->lock);
    gp_block *const block = cache->bytes > bound ? TAILQ_FIRST(&cache->blocks) : NULL;
    if (block) {
        unlink_block(cache, block);
        gp_index_remove(memory, block);
        memory->releasing[block->class.kind != GP_DEVICE]++;
    }
    pthread_mutex_unlock(&memory->lock);
    return block;
}

size_t gp_cache_trim(gp_memory *memory, size_t device_bound, size_t host_bound) {
    size_t most = 0;
    for (int i = 0; i < 2 * memory->sched->worker_count; i++) {
        gp_cache *const cache = &memory->caches[i];
        const bool host = i % 2;
        for (gp_block *block = NULL;
             (block = evict(memory, cache, host ? host_bound : device_bound));) {
            gp_block_destroy(block);
            pthread_mutex_lock(&memory->lock);
            memory->releasing[host]--;
            pthread_cond_broadcast(&memory->released);
            pthread_mutex_unlock(&memory->lock);
        }
        pthread_mutex_lock(&memory->lock);
        most = host && cache->bytes > most ? cache->bytes : most;
        pthread_mutex_unlock(&memory->lock);
    }
    return most;
}
