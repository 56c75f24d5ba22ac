/* What a worker asks of the hardware: start a batch of tasks on a lane, and tell when it is over.
 */
#ifndef GP_BACKEND_H
#define GP_BACKEND_H

#include "observe/error.h"
#include "partial.h"
#include "place/place.h"

/* A GPU worker has its compute lanes, then one lane for each other role, in this order. A host
 * worker has a single lane. */
typedef enum gp_role {
    GP_ROLE_COMPUTE,
    GP_ROLE_URGENT,
    GP_ROLE_UPLOAD,
    GP_ROLE_DOWNLOAD,
    GP_ROLE_PEER,
    GP_ROLE_GATE, /* waits for the application's streams */
    GP_ROLE_COUNT
} gp_role;

enum {
    GP_MAX_LANES = GPUPOOL_MAX_COMPUTE_LANES + GP_ROLE_COUNT - 1,
    /* Batches take a lane's slots in turn. One stays free, so that the timestamp of the batch
     * before the oldest in flight can still be read. */
    GP_LANE_SLOTS = 32,
    /* The tasks of one batch weigh this much at most: 1 each, or more with a partial result or a
     * launch of their own. */
    GP_BATCH_WEIGHT = 512,
    GP_PARTIAL_WEIGHT = 20,
    /* So a lane's batches cannot fill the stream's queue of about 1,000, where CUDA would spin. */
    GP_LAUNCH_WEIGHT = 20,
    GP_STAGING_BUFFERS = 32,
    GP_FIRST_STAGING_BUFFERS = 8, /* pinning is slow, so the rest wait for a large job */
    GP_STAGING_BYTES = 2 * 1024 * 1024,
    /* The most pinned memory that a reduction on the upload or peer lane copies before it reads. */
    GP_LANDING_BYTES = 12 * 1024 * 1024
};

static inline int gp_lane_of(gp_role role, int compute_lanes) {
    return role == GP_ROLE_COMPUTE ? 0 : compute_lanes - 1 + (int)role;
}

typedef enum gp_task_kind {
    GP_TASK_REDUCE,
    GP_TASK_COPY,
    GP_TASK_CALL,
    GP_TASK_WAIT
} gp_task_kind;

typedef struct gp_reduce_task {
    gp_formula formula;
    bool unrounded;
    bool lands; /* both operands are pinned, and are copied to the device first */
    const void *x;
    const void *y;
    size_t n;
    void *result; /* as gpupool_reduction.device_result */
    /* Set when the batch is over: the one or, if `unrounded`, the other. The partial lives until
     * the lane uses the slot again. */
    gp_outcome outcome;
    const gp_partial *partial;
} gp_reduce_task;

typedef struct gp_copy_task {
    void *to;
    const void *from; /* null to store `word` */
    size_t bytes;
    size_t rows;
    size_t to_pitch;
    size_t from_pitch;
    uint64_t word;
    bool fusable;   /* on a GPU: a kernel reaches both ends */
    bool streaming; /* on the host: the bytes will not be read from the cache */
} gp_copy_task;

typedef struct gp_call_task {
    int (*function)(const gpupool_context *context, void *argument);
    void *argument;
    int code;
} gp_call_task;

typedef struct gp_task {
    struct gp_task *next; /* in its batch */
    gp_task_kind kind;
    gp_role role; /* the traffic that it makes, even when it runs on the urgent lane */
    gpupool_status status;
    union {
        gp_reduce_task reduce;
        gp_copy_task copy;
        gp_call_task call;
        void *event; /* from gp_gpu_runtime.mark_stream; starting the task consumes it */
    };
} gp_task;

static inline size_t gp_task_bytes(const gp_task *task) {
    if (task->kind == GP_TASK_COPY)
        return task->copy.bytes * task->copy.rows;
    if (task->kind != GP_TASK_REDUCE)
        return 0;
    return task->reduce.n * gp_type_size(task->reduce.formula.type) * (task->reduce.y ? 2 : 1);
}

/* Whether a reduction or a copy can share a launch with others. */
static inline bool gp_task_is_small(const gp_task *task) {
    enum {
        FUSED_OPERAND_BYTES = 512 * 1024,
        FUSED_COPY_BYTES = 256 * 1024
    };
    if (task->kind == GP_TASK_COPY)
        return task->copy.fusable && task->copy.rows == 1 && task->copy.bytes <= FUSED_COPY_BYTES;
    return task->kind == GP_TASK_REDUCE &&
           task->reduce.n * gp_type_size(task->reduce.formula.type) <= FUSED_OPERAND_BYTES;
}

/* Roughly how long a fast GPU takes over a reduction or a copy. */
static inline size_t gp_task_estimate_ns(const gp_task *task) {
    enum {
        DEVICE_BYTES_PER_NS = 2048,
        LINK_BYTES_PER_NS = 32
    };
    return gp_task_bytes(task) /
           (task->role == GP_ROLE_COMPUTE ? DEVICE_BYTES_PER_NS : LINK_BYTES_PER_NS);
}

static inline const char *gp_task_name(const gp_task *task) {
    static const char *const names[] = {"reduce", "copy", "launch", "wait"};
    return names[task->kind];
}

/* Independent tasks of one kind. A call or a wait is alone in its batch. */
typedef struct gp_batch {
    gp_task *tasks;
    size_t count;
    size_t estimate_ns; /* on a GPU: the sum of its tasks' */
    int lane;
    unsigned slot;
    bool lane_was_idle;
    bool shares_link;   /* set before `approach`: there is traffic the other way too */
    bool brief;         /* it should be over within microseconds of the batch before it */
    bool waits_briefly; /* what it follows will be over within microseconds */
    uint32_t follows;   /* a bit for each other lane whose batch in follow_slot comes first */
    uint8_t follow_slot[GP_MAX_LANES];
    int64_t started_ns;

    /* The backend's report. */
    unsigned launches;
    int64_t begin_ns;
    int64_t end_ns;
    gp_failure failure; /* why any of its tasks failed */
} gp_batch;

/* Fails one task with this thread's message, or every task if `task` is null. A device fault
 * fails them all and outranks any other cause. */
void gp_batch_fail(gp_batch *batch, gp_task *task, gpupool_status status);

/* Runs the batch's call, and fails it if the function does. */
void gp_batch_call(gp_batch *batch, const gpupool_context *context);

typedef struct gp_engine_setup {
    gp_placement *placement;
    int worker;
    int device;
    int compute_lanes;
    bool nonblocking_streams;
} gp_engine_setup;

/* An engine is a backend's state for one worker. The worker's thread makes every call but
 * `approach`, `wait` and `precede`. */
typedef struct gp_backend {
    gpupool_status (*open)(const gp_engine_setup *setup, void **engine);
    void (*close)(void *engine);
    void *(*stream)(const void *engine, int lane);
    /* The application's code has run on this thread, and may have changed its device. */
    void (*resume)(void *engine);
    /* Sleeps until what a hook has enqueued on the first lane is over. Null without streams. */
    gpupool_status (*finish_hook)(void *engine);
    /* Also called for a batch that has failed already, to dispose of its tasks. */
    void (*start)(void *engine, gp_batch *batch, const gpupool_context *context);
    /* Comes before `wait`, and again for as long as it says that the batch is about to end. */
    bool (*approach)(void *engine, const gp_batch *batch);
    /* Sleeps until a started batch can touch no buffer. One thread for each lane calls it, in
     * order. Null where `start` does all the work. */
    void (*wait)(void *engine, gp_batch *batch);
    /* Makes an application's stream follow a started batch. */
    gpupool_status (*precede)(void *engine, int lane, unsigned slot, void *stream);
} gp_backend;

extern const gp_backend gp_host_backend;

#endif
