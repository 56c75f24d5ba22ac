/* Memory allocated or pinned through the pool. Its lock may be taken under the scheduler's. */
#ifndef GP_MEMORY_H
#define GP_MEMORY_H

#include "backend/gpu.h"
#include "sched/sched.h"

typedef enum gp_block_state {
    GP_BLOCK_LIVE,
    GP_BLOCK_DOOMED, /* to be freed when a job has ended */
    GP_BLOCK_CACHED
} gp_block_state;

/* What an allocation must match for a cached block to serve it. */
typedef struct gp_block_class {
    size_t capacity;
    gp_memory_kind kind; /* pageable where the pool or the worker has no GPU */
    int worker;
    gpupool_memory_policy policy;
    int node;
} gp_block_class;

typedef struct gp_memory gp_memory;

typedef struct gp_block {
    gp_memory *memory;
    char *address;
    size_t bytes; /* as last asked for */
    gp_block_class class;
    gp_block_state state;
    TAILQ_ENTRY(gp_block) by_age;
    LIST_ENTRY(gp_block) by_size;
} gp_block;

enum {
    GP_CACHE_BUCKETS = 61
};

typedef struct gp_cache {
    size_t bytes;
    TAILQ_HEAD(, gp_block) blocks; /* the next to be evicted first */
    LIST_HEAD(, gp_block) buckets[GP_CACHE_BUCKETS];
} gp_cache;

typedef struct gp_index_entry {
    uintptr_t address;
    gp_block *block;
} gp_index_entry;

/* A buffer of the application's that gpupool_pin has pinned. */
typedef struct gp_pin {
    struct gp_pin *next;
    char *address;
    size_t bytes;
} gp_pin;

struct gp_memory {
    gp_sched *sched;
    gp_locator locator;
    uintptr_t heap_start;
    atomic_uint trim_requests;
    pthread_mutex_t lock; /* guards all below, and the blocks */
    pthread_cond_t released;
    gp_index_entry *index; /* every block, by address */
    size_t count;
    size_t capacity;
    gp_cache *caches;      /* two a worker: device memory, then host memory */
    unsigned releasing[2]; /* in that order too: blocks on their way back to the system */
    gp_pin *pins;
};

/* index.c */

/* Whose memory this is. It fails for a block that has been freed. */
gpupool_status gp_memory_locate(gp_memory *memory, const char *name, const void *address,
                                gp_location *location);
/* These need the lock. */
gp_block *gp_index_find(const gp_memory *memory, const void *address);
bool gp_index_add(gp_memory *memory, gp_block *block);
void gp_index_remove(gp_memory *memory, const gp_block *block);

/* heap.c */

/* Where the C library's main heap starts, or UINTPTR_MAX if the system does not say. */
uintptr_t gp_heap_find_start(void);
/* Whether the range lies in that heap, and so is host memory without asking CUDA. */
bool gp_heap_holds(const gp_memory *memory, const void *address, size_t bytes);

/* cache.c */

size_t gp_cache_capacity(const gp_memory *memory, gp_memory_kind kind, size_t bytes);
/* A cached block of the class, now live with `bytes`, or null. */
gp_block *gp_cache_take(gp_memory *memory, const gp_block_class *class, size_t bytes);
/* Returns whether the cache is now over its bound. */
bool gp_cache_put(gp_block *block);
/* Gives blocks back until no cache holds more than its bound, and returns the most that one of
 * host memory still holds. Only the pool's own threads call it. */
size_t gp_cache_trim(gp_memory *memory, size_t device_bound, size_t host_bound);

/* block.c: only the pool's own threads call these. */

gpupool_status gp_block_create(gp_memory *memory, const gp_block_class *class, size_t bytes,
                               void **address);
/* The block is in no list any more. */
void gp_block_destroy(gp_block *block);
/* The engine through which host memory is pinned for all GPUs. */
void *gp_memory_pinner(const gp_memory *memory);

/* memory.c */

gpupool_status gp_memory_init(gp_memory *memory, gp_sched *sched, gp_locator locator);
/* Gives everything back, on one of the pool's threads, while the engines are open. */
void gp_memory_clear(gp_memory *memory);
void gp_memory_destroy(gp_memory *memory);
gpupool_status gp_memory_allocate(gp_memory *memory, const gpupool_allocation *allocation,
                                  int worker, void **pointer);
gpupool_status gp_memory_free(gp_memory *memory, void *pointer, gpupool_job *after);

/* pin.c */

gpupool_status gp_memory_pin(gp_memory *memory, void *pointer, size_t bytes);
gpupool_status gp_memory_unpin(gp_memory *memory, void *pointer);

#endif
