/* What the pool asks of the GPU runtime, apart from running tasks. */
#ifndef GP_GPU_H
#define GP_GPU_H

#include "backend/backend.h"

typedef struct gp_gpu {
    char name[96];
    char pci_bus_id[24];
    uint64_t memory_bytes;
    int device;
} gp_gpu;

typedef enum gp_memory_kind {
    GP_PAGEABLE,
    GP_PINNED,
    GP_DEVICE,
    GP_MANAGED
} gp_memory_kind;

typedef enum gp_origin {
    GP_ORDINARY,
    /* A GPU or the CPU reaches these two only if it has been given access. */
    GP_FROM_MEMORY_POOL,
    GP_FROM_MAPPING /* cuMemCreate and cuMemMap; an array may go on in the next mapping */
} gp_origin;

typedef enum gp_access {
    GP_NO_ACCESS,
    GP_READ_ACCESS,
    GP_FULL_ACCESS
} gp_access;

typedef struct gp_location {
    gp_memory_kind kind;
    int device;    /* of device and managed memory */
    int owner;     /* the worker that it was allocated on, or -1 */
    size_t offset; /* of the address in its allocation; 0 if unknown */
    size_t room;   /* from the address to the end of its allocation; SIZE_MAX if unknown */
    int refusal;   /* CUDA's error if the query failed, and the rest is then invalid; else 0 */
    gp_origin origin;
    size_t reserved_room;     /* of a mapping: from the address to the end of its reserved range */
    gp_access current_access; /* of the calling thread's GPU; none if it has no context */
    bool host_reaches;        /* CUDA says that the CPU can use the address */
    bool read_only;           /* for some GPU of the pool */
    bool served_as_device;    /* it is not device memory, but only that device can use it */
    bool unmapped;            /* CUDA has reserved the address, and nothing lies there */
} gp_location;

/* The address of the driver's pointer query, or null where no pointer can be a GPU's. */
typedef void (*gp_locator)(void);

/* What only some GPUs and systems can do. */
typedef struct gp_gpu_abilities {
    /* Without one, all device memory is plain, and releasing it waits for the device. */
    bool has_memory_pool;
    /* Under WSL 2 a kernel knows the memory that `pin` has pinned by another address, and only that
     * from `allocate_pinned` by the host's. */
    bool pins_in_place;
    /* The CPU may touch managed memory while a kernel runs. */
    bool shares_managed;
} gp_gpu_abilities;

/* A stream of the application, while its context is current on the calling thread. */
typedef struct gp_stream_scope {
    void *stream;
    gp_locator locator;
    int device;
    bool is_capturing;
    bool pushed;
} gp_stream_scope;

typedef struct gp_gpu_runtime {
    gp_backend backend;

    /* These leave no trace on the calling thread, so the application's threads may call them. */

    /* A pool without GPUs uses this. It finds the driver only if the process has loaded it. */
    gp_locator (*find_loaded_locator)(void);
    gp_location (*locate)(gp_locator locator, const void *address);
    /* What the engine's kernels may do at this very address. Returns 0, or CUDA's error. */
    int (*find_access)(const void *engine, const void *address, gp_access *access);
    gp_gpu_abilities (*abilities)(const void *engine);
    /* These three need no engine. Whatever enter_stream returns, leave_stream must follow. */
    gpupool_status (*enter_stream)(void *stream, gp_stream_scope *scope);
    gpupool_status (*enqueue_array)(const gp_stream_scope *scope, const gp_array_work *work,
                                    void *workspace);
    void (*leave_stream)(const gp_stream_scope *scope);

    /* These set the current device, so only the pool's own threads call them. */

    /* With no GPU or driver, succeeds with a count of 0 and the reason in the thread's message. */
    gpupool_status (*count_devices)(int *count, gp_locator *locator);
    gpupool_status (*describe_device)(int device, gp_gpu *gpu);
    gpupool_status (*allocate)(void *engine, size_t bytes, void **pointer);
    void (*release)(void *engine, void *pointer);
    /* Hands what has been released back to the device. It is slow, so call it once after many
     * releases. */
    void (*trim)(void *engine);
    gpupool_status (*allocate_plain)(void *engine, size_t bytes, void **pointer);
    void (*release_plain)(void *engine, void *pointer);
    gpupool_status (*allocate_pinned)(void *engine, size_t bytes, void **pointer);
    void (*release_pinned)(void *engine, void *pointer);
    gpupool_status (*pin)(void *engine, void *pointer, size_t bytes, bool read_only);
    gpupool_status (*unpin)(void *engine, void *pointer);
    /* Only one check may run at a time. */
    gpupool_status (*check_peer)(void *from_engine, void *to_engine, gpupool_peer_path *path);
} gp_gpu_runtime;

/* Null in a build without CUDA. */
extern const gp_gpu_runtime *const gp_runtime;

#endif
