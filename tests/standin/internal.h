/* What the stand-in's files share. One lock guards all of it, and every function here needs that
 * lock unless its comment says otherwise. */
#ifndef STANDIN_INTERNAL_H
#define STANDIN_INTERNAL_H

#include "standin.h"

#include <cuda_runtime_api.h>
#include <pthread.h>
#include <stdalign.h>

/* ---- The lock (lock.c) ---- */

/* ThreadSanitizer is blind between these two, or the lock would order everything. */
void model_lock(void);
void model_unlock(void);
/* A deadline of 0 never comes. Returns false once it has. */
bool model_wait(pthread_cond_t *condition, int64_t deadline_ns);
int64_t model_now(void);

/* The orderings that ThreadSanitizer does see: what came before a publish of `key` happens before
 * what comes after a later observe. */
void model_publish(const void *key);
void model_observe(const void *key);

/* Zeroed memory for the model itself. It aborts if there is none. */
void *model_allocate(size_t bytes);

/* ---- The machine (config.c, device.c) ---- */

typedef enum model_engine {
    ENGINE_NONE,
    ENGINE_COMPUTE,
    ENGINE_UP,
    ENGINE_DOWN,
    ENGINE_PEER,
    ENGINE_COUNT
} model_engine;

struct CUmemPoolHandle_st {
    int device;
    unsigned reached_by; /* a bit for each other device */
    bool host;           /* its memory is the host's, and no device reaches it without its bit */
    bool revoking_failed;
    size_t references;
};

/* A device is its own primary context. */
typedef struct CUctx_st {
    standin_card card;
    int ordinal;
    bool started;
    unsigned flags;
    cudaError_t fault;
    int running; /* operations in the middle of their work */
    size_t used_bytes;
    standin_peer_mode links[STANDIN_MAX_DEVICES];
    unsigned enabled_peers;
    int64_t engine_free_ns[ENGINE_COUNT];
    const struct CUstream_st *engine_owners[ENGINE_COUNT];
    uint64_t operations; /* that have been enqueued */
    int stalled_streams; /* waiting for a hardware queue or a copy engine */
    struct CUstream_st *streams;
    struct CUstream_st *legacy;
    struct CUstream_st *per_thread; /* one serves all threads */
    struct CUmemPoolHandle_st default_pool;
} model_device;

typedef struct model_machine {
    bool configured;
    standin_config config;
    model_device devices[STANDIN_MAX_DEVICES];
    standin_counts counts;
    pthread_cond_t changed; /* a latch has opened, or a device has faulted or has room */
} model_machine;

enum {
    CONTEXT_STACK_DEPTH = 8
};

typedef struct model_thread {
    model_device *context; /* null until a call needs one; the current device is then 0 */
    model_device *pushed[CONTEXT_STACK_DEPTH];
    int pushed_count;
    cudaError_t last_error;
    enum cudaStreamCaptureMode capture_mode;
    const char *call;
    struct CUstream_st *stream; /* that this thread serves, if any */
} model_thread;

extern model_machine model;
extern _Thread_local model_thread model_self;

/* Reads the variables, unless the machine is configured already. */
void model_configure(void);
model_device *model_current_device(void);
cudaError_t model_start_device(model_device *device);
void model_fault(model_device *device, cudaError_t error);
/* The device's fault, if it has one, once nothing runs there any more. */
cudaError_t model_health(model_device *device);

/* ---- Calls (call.c) ---- */

enum {
    CALL_CONTEXT = 1,   /* starts the current device, and fails if that has faulted */
    CALL_RELEASES = 2,  /* a plan fails it only by name */
    CALL_ALLOCATES = 4, /* its likely error is lack of memory */
    CALL_UNSAFE = 8     /* forbidden during a capture */
};

/* Every call begins with model_enter, which takes the lock, and ends with model_leave, which
 * releases it and sets the thread's last error. */
cudaError_t model_enter(const char *name, unsigned traits);
cudaError_t model_leave(cudaError_t error);
/* Counts and prints a caller's mistake. */
void model_misuse(const char *what);
void model_forget_calls(void);

/* ---- Queues (queue.c) ---- */

/* A place in a stream. */
typedef struct model_marker {
    size_t references;
    bool reached;
    int64_t reached_ns;
    pthread_cond_t changed;
} model_marker;

typedef struct model_work {
    /* Runs without the lock, and not at all after a fault. It returns the bytes that went through
     * `engine`, which the card's speed turns into time. */
    size_t (*run)(void *argument);
    /* Runs with the lock, after `run`, fault or not. */
    void (*finish)(void *argument);
    model_engine engine;
    int64_t duration_ns;
} model_work;

/* It does one of three things: waits for a marker, reaches one, or works. */
typedef struct model_operation {
    struct model_operation *next;
    uint64_t number; /* its place among all of the device's operations */
    bool occupies_queue;
    model_marker *awaited;
    model_marker *reached;
    model_work work;
    alignas(max_align_t) char argument[];
} model_operation;

typedef struct CUstream_st {
    struct CUstream_st *next;
    model_device *device;
    uint64_t id;
    unsigned flags;
    int priority;
    enum cudaStreamCaptureStatus capture;
    enum cudaStreamCaptureMode capture_mode;
    const model_thread *capturer;

    model_operation *first; /* stays in the queue while it runs */
    model_operation *last;
    size_t length;
    uint64_t submitted;       /* calls that have enqueued here */
    uint64_t legacy_followed; /* how many of the legacy stream's this one follows */
    uint64_t legacy_follows;  /* how many of this one's the legacy stream follows */
    uint64_t random;
    pthread_t thread;
    pthread_cond_t changed;
    bool has_thread;
    bool closed;
    bool detached; /* its thread frees it */
} model_stream;

model_stream *model_open_stream(model_device *device, unsigned flags, int priority);
/* Work that is queued still runs. */
void model_close_stream(model_stream *stream);
/* Returns the operation's own `argument_bytes`, for the caller to fill before it drops the lock. */
void *model_enqueue(model_stream *stream, model_work work, size_t argument_bytes);
/* The caller owns a reference to the marker. */
model_marker *model_mark(model_stream *stream);
void model_follow(model_stream *stream, model_marker *marker);
/* Sleeps until the marker is reached, and gives up a reference to it. */
void model_await(model_marker *marker);
void model_release_marker(model_marker *marker);
void model_drain_stream(model_stream *stream);
void model_drain_device(model_device *device);
/* Wakes the streams that wait for another, to see that their device has faulted. */
void model_interrupt_streams(const model_device *device);

/* ---- Shared hardware (hardware.c) ---- */

/* A stream's thread calls these around its first operation. */
void model_await_hardware(model_stream *stream);
void model_release_hardware(model_stream *stream, const model_operation *done);

/* ---- Streams, events and capture (stream.c, event.c, capture.c) ---- */

/* Looks a handle up, without regard to faults and captures. */
cudaError_t model_find_stream(cudaStream_t handle, model_stream **stream);
/* The same for a stream that is about to be used. */
cudaError_t model_use_stream(cudaStream_t handle, model_stream **stream);
/* The same for a kernel, whose device must be current. */
cudaError_t model_use_current_stream(cudaStream_t handle, model_stream **stream);

cudaError_t model_query_stream(cudaStream_t handle);
cudaError_t model_synchronize_stream(cudaStream_t handle);

cudaError_t model_create_event(cudaEvent_t *event, unsigned flags);
cudaError_t model_destroy_event(cudaEvent_t event);
cudaError_t model_record_event(cudaEvent_t event, cudaStream_t handle);
cudaError_t model_wait_for_event(cudaStream_t handle, cudaEvent_t event);
cudaError_t model_synchronize_event(cudaEvent_t event);
cudaError_t model_measure_events(float *milliseconds, cudaEvent_t start, cudaEvent_t end);

/* These two invalidate the captures that forbid an unsafe call, or a use of the legacy stream. */
cudaError_t model_check_unsafe_call(void);
cudaError_t model_check_legacy_use(model_device *device);
cudaError_t model_capture_status(cudaStream_t handle, enum cudaStreamCaptureStatus *status);

/* Enters a call, as model_enter does, and enqueues a kernel, as model_enqueue does (launch.c). */
cudaError_t model_launch(const char *name, cudaStream_t handle, model_work work,
                         size_t argument_bytes, void **argument);

/* ---- Memory (region.c) ---- */

typedef enum model_region_kind {
    REGION_DEVICE,
    REGION_MANAGED,
    REGION_PINNED,
    REGION_REGISTERED
} model_region_kind;

typedef struct model_region {
    char *start;
    size_t bytes;
    char *contents; /* `start`, but for memory whose addresses are a hole to the host */
    model_region_kind kind;
    model_device *device;
    cudaMemPool_t pool;
    standin_mapping mapping; /* zero unless it is from standin_map */
    bool read_only;
    bool in_graph; /* it was allocated during a capture, and no graph is ever launched here */
    bool released; /* by its owner, though a stream may have yet to remove it */
} model_region;

/* Any region that overlaps the range. */
model_region *model_find_region(const void *pointer, size_t bytes);
bool model_region_holds(const model_region *region, const void *pointer, size_t bytes);
/* `*pointer` is an input for REGION_REGISTERED. */
cudaError_t model_add_region(model_region_kind kind, model_device *device, cudaMemPool_t pool,
                             size_t bytes, void **pointer);
cudaError_t model_add_mapping(const standin_mapping *mapping, void **pointer);
/* Releasing takes a region off the books, and removing takes it away. */
void model_release_region(model_region *region);
void model_remove_region(model_region *region);
void model_release_pool(cudaMemPool_t pool);
/* Whether the device's kernels can use the region by its own addresses. */
bool model_reaches(const model_device *device, const model_region *region);
bool model_host_reaches(const model_region *region);
model_device *model_device_at(const model_region *region, const void *pointer);

/* For running work, without the lock: copies as the stream's device would, which may lose the
 * bytes on a bad link (copy.c). */
void model_move(void *to, const void *from, size_t bytes, bool by_kernel);

#endif
