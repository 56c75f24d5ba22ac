/* gpupool: exact reductions, copies and your own kernels, run as jobs by a pool of threads.
 *
 * These rules hold for the whole API:
 * - A call that fails returns a status other than GPUPOOL_OK, and gpupool_last_error() gives the
 *   cause. The pool stays usable.
 * - Any thread may call any function at any time, unless its comment says otherwise.
 * - A function marked "Blocks" sleeps until it is done. In a callback, a launch function or a hook
 *   of any pool, it fails with GPUPOOL_ERROR_WOULD_BLOCK instead.
 * - A gpupool_submit_* function takes the same description as the blocking function before it, but
 *   returns without waiting for the job.
 * - A struct that starts with `size` may gain fields in later versions. Create it with the macro
 *   that follows it, which sets `size`. Zero is the default of every other field, and `reserved`
 *   fields must stay zero. The pool copies such a struct, with its strings and lists, before the
 *   call returns.
 * - You keep ownership of buffers and results, and they must live until their job has ended.
 * - Data may be in device, pinned, managed or pageable memory, from any allocator.
 * - Times are in nanoseconds, and timestamps are on CLOCK_MONOTONIC.
 * - No C++ exception may leave a launch function, a callback or a hook. They run on the pool's
 *   threads, where nothing catches it, so std::terminate aborts the process. An exception that
 *   leaves `log` has undefined behaviour. The lambdas that gpupool.hpp takes may throw. */
#ifndef GPUPOOL_H
#define GPUPOOL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define GPUPOOL_VERSION_MAJOR 0
#define GPUPOOL_VERSION_MINOR 2
#define GPUPOOL_VERSION_PATCH 0

#define GPUPOOL_API __attribute__((visibility("default")))

/* A pointer to a temporary struct with its size filled in. The struct lives until the end of the
 * enclosing block in C, and until the end of the statement in C++. */
#define GPUPOOL_STRUCT(type, ...) GPUPOOL_TEMPORARY(type, .size = sizeof(type), __VA_ARGS__)

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Statuses and limits ---- */

typedef enum gpupool_status {
    GPUPOOL_OK = 0,
    GPUPOOL_ERROR_INVALID,        /* a bad argument or environment variable */
    GPUPOOL_ERROR_LIMIT,          /* beyond one of the GPUPOOL_MAX_* limits */
    GPUPOOL_ERROR_EMPTY,          /* the minimum or maximum of no elements */
    GPUPOOL_ERROR_OVERFLOW,       /* an integer result that does not fit 64 bits */
    GPUPOOL_ERROR_NO_DEVICE,      /* a GPU is missing, not in the pool, or cannot start */
    GPUPOOL_ERROR_NO_MEMORY,      /* out of host, pinned or device memory */
    GPUPOOL_ERROR_SYSTEM,         /* a call to the system or to hwloc failed */
    GPUPOOL_ERROR_CUDA,           /* a CUDA call failed; the device still works */
    GPUPOOL_ERROR_DEVICE_FAULT,   /* a kernel faulted; the device is lost to this process */
    GPUPOOL_ERROR_NOT_PLACED,     /* threads or memory could not be placed as asked */
    GPUPOOL_ERROR_ALREADY_PINNED, /* the range overlaps memory that is pinned already */
    GPUPOOL_ERROR_FULL,           /* the pool is full, and the job was not accepted */
    GPUPOOL_ERROR_TIMEOUT,        /* a wait timed out */
    GPUPOOL_ERROR_STARTED,        /* the job has started, so it cannot be cancelled */
    GPUPOOL_ERROR_CANCELLED,      /* the job was cancelled */
    GPUPOOL_ERROR_PREDECESSOR,    /* a job that this one follows failed or was cancelled */
    GPUPOOL_ERROR_FUNCTION,       /* a launch function or a start hook returned non-zero */
    GPUPOOL_ERROR_WOULD_BLOCK,    /* a blocking call from a callback, launch or hook */
    GPUPOOL_ERROR_CLOSED,         /* the pool is being destroyed, or the process is exiting */
    GPUPOOL_ERROR_FORKED          /* the pool was created before a fork */
} gpupool_status;

enum {
    GPUPOOL_MAX_GPU_WORKERS = 256,
    GPUPOOL_MAX_HOST_WORKERS = 1024,
    GPUPOOL_MAX_COMPUTE_LANES = 16,
    GPUPOOL_MAX_SEGMENTS = 65536,
    GPUPOOL_MAX_ARRAYS = 65536, /* in one list */
    GPUPOOL_MAX_RANK = 8,
    GPUPOOL_MAX_OUTPUTS = 12,
    GPUPOOL_MAX_PREDECESSORS = 65536,
    GPUPOOL_MAX_QUEUE_DEPTH = 16777216,
    GPUPOOL_MAX_COPY_ENTRIES = 4194304
};

/* The version of the library that is running, as "major.minor.patch". */
GPUPOOL_API const char *gpupool_version(void);

/* The status's name, such as "GPUPOOL_ERROR_FULL". The text is static. */
GPUPOOL_API const char *gpupool_status_name(gpupool_status status);

/* The message of the latest call that failed on this thread. It is never null, and is valid until
 * another call fails on this thread. */
GPUPOOL_API const char *gpupool_last_error(void);

/* ---- The pool ---- */

typedef struct gpupool gpupool;

/* A worker is a thread that runs jobs. There is a GPU worker for each device, and host workers for
 * work on the CPU. Workers are numbered from 0, with the GPU workers first. To name one in a field
 * called `on`, use GPUPOOL_WORKER(index). A zero there lets the pool choose. */
#define GPUPOOL_WORKER(index) ((int)(index) + 1)

/* The argument of a start hook, a stop hook or a launch function. It is valid only during that
 * call. A lane is one of a GPU worker's CUDA streams. */
typedef struct gpupool_context {
    gpupool *pool;
    void *stream; /* a cudaStream_t to enqueue on; null on a host worker */
    void *state;  /* what the start hook stored for this worker */
    int worker;
    int device;     /* the CUDA ordinal of the current device; -1 on a host worker */
    int lane;       /* the index of `stream`, below lane_count; a lane never changes its stream */
    int lane_count; /* compute_lanes, plus one for urgent launches; 1 on a host worker */
} gpupool_context;

typedef enum gpupool_gpu_use {
    GPUPOOL_GPUS_AUTO = 0, /* the GPUs if there are any, else the CPU */
    GPUPOOL_GPUS_REQUIRED, /* gpupool_create fails if there is no GPU */
    GPUPOOL_GPUS_NONE      /* host workers only; CUDA is not started */
} gpupool_gpu_use;

typedef enum gpupool_thread_policy {
    GPUPOOL_THREADS_DEFAULT = 0, /* $GPUPOOL_THREADS, or else near */
    GPUPOOL_THREADS_NEAR,        /* the allowed CPUs nearest the device */
    GPUPOOL_THREADS_SOCKET,      /* the allowed CPUs of the device's whole socket */
    GPUPOOL_THREADS_CORE,        /* one core near the device, shared only if there are too few */
    GPUPOOL_THREADS_FAR,         /* the farthest allowed CPUs, for experiments */
    GPUPOOL_THREADS_NONE         /* every CPU of the process */
} gpupool_thread_policy;

typedef enum gpupool_memory_policy {
    /* In a config, this means $GPUPOOL_MEMORY, or else near. In an allocation, it means the pool's
     * policy. */
    GPUPOOL_MEMORY_DEFAULT = 0,
    GPUPOOL_MEMORY_NEAR,       /* the allowed NUMA nodes nearest the device */
    GPUPOOL_MEMORY_FAR,        /* the farthest allowed NUMA node, for experiments */
    GPUPOOL_MEMORY_NODE,       /* the NUMA node in `memory_node` */
    GPUPOOL_MEMORY_INTERLEAVED /* all allowed NUMA nodes in turn */
} gpupool_memory_policy;

/* Where a comment names an environment variable, that variable applies if the field is zero. */
typedef struct gpupool_config {
    size_t size;
    /* The CUDA ordinals to use, with one GPU worker for each entry. An ordinal may be repeated. The
     * default is all visible GPUs. */
    const int *devices;
    int device_count;
    gpupool_gpu_use gpus;
    int host_workers;   /* $GPUPOOL_HOST_WORKERS; default one per usable CPU, at most 32 */
    int compute_lanes;  /* streams per GPU on which independent launches overlap; default 2 */
    size_t queue_depth; /* jobs that may be unfinished before submit waits; default 16384 */
    size_t cache_bytes; /* freed memory of each kind that a worker keeps; default 32 MiB */

    /* A CPU list for each GPU worker, as in "0-3;8,10", or one list for all. It overrides
     * `threads`. Its variable is $GPUPOOL_CPUS. */
    const char *cpus;
    gpupool_thread_policy threads;
    gpupool_memory_policy memory;
    int memory_node;          /* the NUMA node's number, for GPUPOOL_MEMORY_NODE */
    bool strict_placement;    /* $GPUPOOL_STRICT: fail if threads or memory cannot be placed */
    bool nonblocking_streams; /* do not wait for work on the legacy default stream */
    uint8_t reserved[2];

    /* gpupool_destroy writes these two files. In their paths, %p stands for the process id. */
    const char *report_path; /* $GPUPOOL_REPORT: the file for the placement report */
    const char *trace_path;  /* $GPUPOOL_TRACE: the file for a Chrome trace */

    /* The hooks. Each worker calls `start` before its first job and `stop` after its last, and
     * waits for any work that they enqueue. Host workers call them too, but may not start until a
     * job needs one. `start` returns 0 for success, and `stop` is called only if it did. Hooks may
     * allocate and free through the pool, but may not submit jobs. */
    int (*start)(const gpupool_context *context, void *user, void **state);
    void (*stop)(const gpupool_context *context, void *user);
    /* Receives warnings that do not make a call fail, such as a binding that the system refused. It
     * may be called on any thread, and must not call the pool. */
    void (*log)(const char *message, void *user);
    void *user; /* passed to start, stop and log */
} gpupool_config;
#define GPUPOOL_CONFIG(...) GPUPOOL_STRUCT(gpupool_config, __VA_ARGS__)

/* Creates a pool and starts its GPU workers. A null config means all defaults. The caller owns
 * *pool, which is null after a failure. Blocks. */
GPUPOOL_API gpupool_status gpupool_create(const gpupool_config *config, gpupool **pool);

/* Refuses new jobs, finishes the accepted ones, and frees the pool and all memory allocated through
 * it. Calls that other threads have already begun will return, but no new call on the pool may
 * begin. Job handles stay valid until they are released. Returns what gpupool_drain would, or an
 * error if the report or the trace could not be written. A null pool is allowed. Blocks. */
GPUPOOL_API gpupool_status gpupool_destroy(gpupool *pool);

/* Waits for every job accepted so far, and for the jobs that their callbacks and launch functions
 * submit. If jobs failed that had no handle, callback or `collect` to report it, returns the first
 * such error since the last drain. Blocks. */
GPUPOOL_API gpupool_status gpupool_drain(gpupool *pool);

/* The number of GPU workers: 0 when the pool runs on the CPU alone. */
GPUPOOL_API int gpupool_gpu_count(const gpupool *pool);

/* The number of GPU and host workers together. */
GPUPOOL_API int gpupool_worker_count(const gpupool *pool);

/* The reason why the pool has no GPU worker, or null if it has one. The pool owns the string. */
GPUPOOL_API const char *gpupool_no_gpu_reason(const gpupool *pool);

/* The index of the GPU worker with the fewest unfinished jobs, avoiding devices that have faulted.
 * In a pool without GPUs, it chooses among the host workers. */
GPUPOOL_API int gpupool_least_loaded(const gpupool *pool);

typedef enum gpupool_locality {
    GPUPOOL_LOCALITY_UNKNOWN = 0, /* the system does not say where the device is */
    GPUPOOL_LOCALITY_KNOWN,
    GPUPOOL_LOCALITY_DISALLOWED /* no CPU near it is allowed, so the next nearest are used */
} gpupool_locality;

/* Sets of CPUs and NUMA nodes are in Linux's list format, as in "0-11,24-35". The pool owns the
 * strings, and none is null. */
typedef struct gpupool_worker_info {
    size_t size;
    const char *name;         /* the card's name, or "host" */
    const char *pci_bus_id;   /* as "0000:3b:00.0"; empty for a host worker */
    const char *asked_cpus;   /* the CPUs that the policy chose */
    const char *actual_cpus;  /* the CPUs that the kernel reports; empty until the thread starts */
    const char *memory_nodes; /* the NUMA nodes chosen for its pinned memory */
    uint64_t memory_bytes;    /* the card's memory */
    int device;               /* the CUDA ordinal, or -1 for a host worker */
    gpupool_locality locality;
    int stream_count; /* its permanent CUDA streams; it creates others when needed */
    bool placed;      /* the thread runs on exactly the CPUs asked for */
    bool faulted;     /* its device has faulted */
    uint8_t reserved[2];
} gpupool_worker_info;
#define GPUPOOL_WORKER_INFO() GPUPOOL_STRUCT(gpupool_worker_info, .name = NULL)

GPUPOOL_API gpupool_status gpupool_get_worker_info(gpupool *pool, int worker,
                                                   gpupool_worker_info *info);

/* One worker's totals since the pool was created. Time on a GPU comes from the GPU's timestamps,
 * and is added when the work ends. Computing and copying can overlap, so compute_ns, copy_ns and
 * idle_ns may add up to more than elapsed_ns. */
typedef struct gpupool_counters {
    size_t size;
    uint64_t jobs;     /* ended jobs; a split job counts for the worker that did its last part */
    uint64_t launches; /* kernels, copy calls and launch functions; fused jobs share one */
    uint64_t bytes_reduced;
    uint64_t bytes_up;   /* host to device */
    uint64_t bytes_down; /* device to host */
    uint64_t bytes_peer; /* device to device, counted at the source */
    uint64_t queued_ns;  /* the total time that jobs were ready but had not started */
    uint64_t compute_ns;
    uint64_t copy_ns;
    uint64_t idle_ns;
    uint64_t elapsed_ns;
    uint64_t upload_ns;   /* the time spent copying bytes_up */
    uint64_t download_ns; /* the time spent copying bytes_down */
    uint64_t wakeups;     /* how often the worker's thread woke */
} gpupool_counters;
#define GPUPOOL_COUNTERS() GPUPOOL_STRUCT(gpupool_counters, .jobs = 0)

GPUPOOL_API gpupool_status gpupool_get_counters(gpupool *pool, int worker,
                                                gpupool_counters *counters);

typedef enum gpupool_peer_path {
    GPUPOOL_PEER_SAME_DEVICE = 0,
    GPUPOOL_PEER_DIRECT,
    GPUPOOL_PEER_UNSUPPORTED, /* through host memory, because CUDA offers no peer access */
    GPUPOOL_PEER_BROKEN       /* through host memory, because peer access lost a test pattern */
} gpupool_peer_path;

/* Tells how copies get from one GPU worker's device to another's. The first query or copy for a
 * pair tests the link with a pattern, which takes a few milliseconds. */
GPUPOOL_API gpupool_status gpupool_get_peer_path(gpupool *pool, int from_worker, int to_worker,
                                                 gpupool_peer_path *path);

/* ---- Jobs ---- */

typedef struct gpupool_job gpupool_job;

typedef enum gpupool_priority {
    GPUPOOL_NORMAL = 0,
    GPUPOOL_URGENT /* goes ahead of queued normal jobs, but does not starve them */
} gpupool_priority;

typedef enum gpupool_when_full {
    GPUPOOL_FULL_WAIT = 0, /* sleep until there is room */
    GPUPOOL_FULL_TIMEOUT,  /* sleep for at most full_timeout_ns, then GPUPOOL_ERROR_TIMEOUT */
    GPUPOOL_FULL_FAIL      /* fail at once with GPUPOOL_ERROR_FULL */
} gpupool_when_full;

/* Every submit call takes these options, where null means all defaults, and a pointer `job`. If
 * `job` is not null, it receives a handle that the caller must release. If the call fails, no job
 * is created: no callback runs, and *job is null. In a callback or a launch function, a submit call
 * never waits for room in a full pool. */
typedef struct gpupool_options {
    size_t size;
    /* The jobs of this pool that must come first. Null handles and ended jobs are allowed. */
    gpupool_job *const *after;
    size_t after_count;
    void *after_stream; /* a cudaStream_t; the job follows the work that is in it now */
    /* Runs once on a worker, whatever the job's outcome, before any wait for the job returns. It
     * may submit, cancel, allocate and free, but must not block. Do not release `job`, which is
     * valid only during the call. */
    void (*callback)(gpupool_job *job, gpupool_status status, void *user);
    void *user;
    const char *label; /* names the job in traces and errors; the first 47 bytes are kept */
    int64_t full_timeout_ns;
    gpupool_when_full when_full;
    gpupool_priority priority;
    bool collect; /* keep the ended job for gpupool_collect */
    uint8_t reserved[7];
} gpupool_options;
#define GPUPOOL_OPTIONS(...) GPUPOOL_STRUCT(gpupool_options, __VA_ARGS__)

#define GPUPOOL_FOREVER ((int64_t)-1)

/* Waits for the job to end, and returns its status. If the timeout passes first, it returns
 * GPUPOOL_ERROR_TIMEOUT and the job continues. A negative timeout waits for ever. Blocks, unless
 * the timeout is 0. */
GPUPOOL_API gpupool_status gpupool_job_wait(gpupool_job *job, int64_t timeout_ns);

/* Whether the job has ended, so that a wait would return at once. */
GPUPOOL_API bool gpupool_job_test(const gpupool_job *job);

/* Cancels a job that has not started, and otherwise returns GPUPOOL_ERROR_STARTED. A cancelled job
 * ends with GPUPOOL_ERROR_CANCELLED once the jobs that it follows have ended, and its callback runs
 * as usual. */
GPUPOOL_API gpupool_status gpupool_job_cancel(gpupool_job *job);

/* Makes later work in one of your cudaStream_t streams wait for the job. It returns once the job is
 * enqueued on its GPU. For a job that a stream cannot wait for (see docs/jobs.md), it returns once
 * the job has ended. If the job has failed, it returns that status and does not change the stream.
 * Blocks. */
GPUPOOL_API gpupool_status gpupool_job_precede_stream(gpupool_job *job, void *stream);

/* The job's error message. It is empty if the job succeeded or is still running. The handle owns
 * the string. */
GPUPOOL_API const char *gpupool_job_error(const gpupool_job *job);

/* A timestamp is 0 until its event has happened. */
typedef struct gpupool_job_info {
    size_t size;
    void *user; /* from the options */
    int64_t submitted_ns;
    int64_t started_ns;
    int64_t ended_ns;
    /* When its work ran, by the GPU's timestamps if it ran on one. Fused jobs share these. */
    int64_t work_begin_ns;
    int64_t work_end_ns;
    int worker;        /* the worker that did its last part, or -1 */
    int function_code; /* what its launch function returned */
} gpupool_job_info;
#define GPUPOOL_JOB_INFO() GPUPOOL_STRUCT(gpupool_job_info, .user = NULL)

GPUPOOL_API gpupool_status gpupool_job_get_info(const gpupool_job *job, gpupool_job_info *info);

/* Releases a handle without stopping the job. A null job is allowed. */
GPUPOOL_API void gpupool_job_release(gpupool_job *job);

/* Gives a file descriptor for poll or epoll, which is readable while there are ended jobs to take
 * with gpupool_collect. The pool owns it, so do not read or close it. */
GPUPOOL_API gpupool_status gpupool_get_descriptor(gpupool *pool, int *descriptor);

/* Takes up to `capacity` ended jobs that were submitted with `collect`, in the order in which they
 * ended. The caller must release these handles, in addition to any that the submit calls gave. */
GPUPOOL_API gpupool_status gpupool_collect(gpupool *pool, size_t capacity, gpupool_job **jobs,
                                           size_t *count);

/* ---- Memory ---- */

typedef enum gpupool_memory_kind {
    GPUPOOL_DEVICE = 0, /* on the worker's GPU; ordinary memory for a host worker */
    GPUPOOL_PINNED,     /* host memory that every GPU of the pool can access directly */
    /* Like GPUPOOL_DEVICE, but from cudaMalloc instead of a CUDA memory pool. So it has an IPC
     * handle, and cudaDeviceEnablePeerAccess applies to it. Returning it to CUDA synchronises the
     * device. */
    GPUPOOL_DEVICE_PLAIN
} gpupool_memory_kind;

typedef struct gpupool_allocation {
    size_t size;
    size_t bytes; /* 0 gives a null pointer */
    gpupool_memory_kind kind;
    int on;                       /* the worker whose GPU it is on or near; default worker 0 */
    gpupool_memory_policy memory; /* the NUMA placement of host memory */
    int memory_node;
} gpupool_allocation;
#define GPUPOOL_ALLOCATION(...) GPUPOOL_STRUCT(gpupool_allocation, __VA_ARGS__)

/* Allocates uninitialised memory, aligned to 256 bytes. It stays valid until it is freed or the
 * pool is destroyed. The call does not wait for running jobs, unless memory has run out and it must
 * release cached GPUPOOL_PINNED or GPUPOOL_DEVICE_PLAIN memory. */
GPUPOOL_API gpupool_status gpupool_alloc(gpupool *pool, const gpupool_allocation *allocation,
                                         void **pointer);

/* Frees memory from gpupool_alloc once the job `after` has ended, whatever its outcome, or now if
 * `after` is null. No other job may still be using the memory. A null pointer is allowed. The call
 * never waits for a job. The memory goes into a cache, and any excess over cache_bytes is released
 * in the background. For pinned and plain memory, that normally waits until the pool is idle. */
GPUPOOL_API gpupool_status gpupool_free(gpupool *pool, void *pointer, gpupool_job *after);

/* Pins your buffer until gpupool_unpin or gpupool_destroy, and it must stay allocated until then.
 * If part of it is pinned already, the call fails with GPUPOOL_ERROR_ALREADY_PINNED and changes
 * nothing. A read-only mapping is pinned for reading, and jobs that would write to it are refused.
 * Blocks. */
GPUPOOL_API gpupool_status gpupool_pin(gpupool *pool, void *pointer, size_t bytes);

/* Undoes gpupool_pin. CUDA waits until the device is idle, and launches nothing meanwhile.
 * Blocks. */
GPUPOOL_API gpupool_status gpupool_unpin(gpupool *pool, void *pointer);

/* One piece of an array that is spread over GPUs. */
typedef struct gpupool_segment {
    void *data;
    size_t n; /* elements */
} gpupool_segment;

/* Divides n elements among workers 0 to segment_count - 1, evenly or in proportion to `weights`,
 * and allocates each share as GPUPOOL_DEVICE memory. An empty share has null data. Free each
 * share with gpupool_free. After a failure nothing is allocated. */
GPUPOOL_API gpupool_status gpupool_alloc_segments(gpupool *pool, size_t n, size_t element_size,
                                                  const double *weights, size_t segment_count,
                                                  gpupool_segment *segments);

/* ---- Reductions ---- */

/* Every result is the exact value, rounded once, unless the mode is GPUPOOL_FAST. */
typedef enum gpupool_op {
    GPUPOOL_SUM = 0,
    GPUPOOL_ASUM, /* the sum of absolute values */
    GPUPOOL_DOT,
    GPUPOOL_NORM, /* Euclidean */
    GPUPOOL_MIN,  /* the first of equal elements, where -0 equals +0; the first NaN if any */
    GPUPOOL_MAX,
    GPUPOOL_ARGMIN,
    GPUPOOL_ARGMAX,
    GPUPOOL_COUNT, /* the number of elements, not counting skipped NaNs */
    GPUPOOL_MEAN,
    GPUPOOL_VARIANCE, /* the sum of squared deviations, divided by count - correction */
    GPUPOOL_STDDEV    /* the square root of the exact variance */
} gpupool_op;

typedef enum gpupool_type {
    GPUPOOL_F64 = 0,
    GPUPOOL_F32,
    GPUPOOL_F16,
    GPUPOOL_BF16,
    GPUPOOL_I32,
    GPUPOOL_I64,
    GPUPOOL_BOOL, /* one byte; any value but 0 counts as 1 */
    GPUPOOL_I8,
    GPUPOOL_I16,
    GPUPOOL_U8,
    GPUPOOL_U16,
    GPUPOOL_U32,
    GPUPOOL_U64,
    GPUPOOL_F8_E4M3FN,
    GPUPOOL_F8_E5M2,
    GPUPOOL_STATE = 256 /* for outputs only: a gpupool_state in place of a rounded result */
} gpupool_type;

/* The size of one element in bytes, or 0 if `type` is not valid. */
GPUPOOL_API size_t gpupool_type_size(gpupool_type type);

typedef enum gpupool_mode {
    GPUPOOL_EXACT = 0, /* the same bits wherever and however the work is done */
    GPUPOOL_FAST       /* floating-point sums may round at each step, so their bits may vary */
} gpupool_mode;

typedef enum gpupool_route {
    GPUPOOL_ROUTE_AUTO = 0, /* device data on its GPU; for host data, the pool chooses */
    GPUPOOL_ROUTE_CALLER,   /* the calling thread; only for blocking calls on host data */
    GPUPOOL_ROUTE_HOST,     /* the host workers */
    GPUPOOL_ROUTE_GPU       /* the GPU workers */
} gpupool_route;

/* A result before rounding. Partials can be merged in any order. They hold no pointers, so they can
 * be sent to another process that has the same version of gpupool and the same byte order. */
typedef struct gpupool_partial {
    uint64_t opaque[144];
} gpupool_partial;

typedef struct gpupool_reduction {
    size_t size;
    gpupool_op op;
    gpupool_type type;
    const void *x;
    const void *y; /* for GPUPOOL_DOT only */
    size_t n;      /* elements */
    /* Instead of x, y and n: the vectors as lists of segments, in order. Each segment of y is as
     * long as the matching segment of x. */
    const gpupool_segment *x_segments;
    const gpupool_segment *y_segments;
    size_t segment_count;
    gpupool_mode mode;
    gpupool_route route;
    int on; /* GPUPOOL_WORKER(index) makes that worker do all the work */
    int reserved;
    /* An optional output of 8 bytes, in any kind of memory. It receives the index for argmin and
     * argmax, an int64_t for an integer result, and a double otherwise. */
    void *device_result;
    /* An optional output in host memory, which receives the unrounded result. If it is the only
     * output, empty input and integer overflow are not errors until gpupool_partial_round. It
     * cannot hold a count, mean, variance or standard deviation, so use gpupool_state for those. */
    gpupool_partial *partial;
    uint64_t first_index; /* the index of the first element, when this is part of a larger array */
    void *after_stream;   /* as in gpupool_options, but blocking calls can use it too */
} gpupool_reduction;
#define GPUPOOL_REDUCTION(...) GPUPOOL_STRUCT(gpupool_reduction, __VA_ARGS__)

/* The integer results are a count, and the sum, asum, dot, minimum or maximum of integers. */
typedef struct gpupool_result {
    double value;        /* the result; an integer result is rounded to a double */
    int64_t integer;     /* an integer result, or else 0 */
    uint64_t index;      /* the position of a minimum or maximum, or else 0 */
    gpupool_route route; /* the route taken */
    uint32_t reserved;
} gpupool_result;

/* Reduces a vector to one result. `result` is in host memory, and is written only on success. It
 * may be null if the reduction has another output. Blocks. */
GPUPOOL_API gpupool_status gpupool_reduce(gpupool *pool, const gpupool_reduction *reduction,
                                          gpupool_result *result);

/* Submits gpupool_reduce as a job. If it has a `result` or a `partial`, jobs that follow it start
 * only after that has been written on the host. To avoid that round trip, pass a null `result` and
 * use device_result. */
GPUPOOL_API gpupool_status gpupool_submit_reduce(gpupool *pool, const gpupool_reduction *reduction,
                                                 const gpupool_options *options,
                                                 gpupool_result *result, gpupool_job **job);

/* Adds `other` to `total`. Both must come from the same operation and type. A partial of all zero
 * bytes stands for no elements, and merges with any other. */
GPUPOOL_API gpupool_status gpupool_partial_merge(gpupool_partial *total,
                                                 const gpupool_partial *other);

/* Gives the result that one reduction of all the merged elements would. */
GPUPOOL_API gpupool_status gpupool_partial_round(const gpupool_partial *partial,
                                                 gpupool_result *result);

/* ---- Array reductions ---- */

/* A view of memory, as in DLPack. Element (i, j, ...) is data[i * strides[0] + j * strides[1] +
 * ...]. This struct never grows. */
typedef struct gpupool_array {
    const void *data;
    gpupool_type type;
    int rank; /* 0 for a single element */
    int64_t shape[GPUPOOL_MAX_RANK];
    const int64_t *strides; /* in elements, and may be negative or 0; null for C order */
} gpupool_array;
#define GPUPOOL_ARRAY(...) GPUPOOL_TEMPORARY(gpupool_array, __VA_ARGS__)

/* An output receives one statistic of every group. Its type is F64, F32, F16, BF16 or
 * GPUPOOL_STATE. An integer result may also be I64 or U64. An index must be I64 or GPUPOOL_STATE.
 * This struct never grows. */
typedef struct gpupool_output {
    gpupool_op op;
    gpupool_type type;
    void *data; /* an element for each group, in C order, in any kind of memory */
} gpupool_output;

#define GPUPOOL_AXIS(axis) (UINT32_C(1) << (axis))

/* for (each group of x) for (each output) output.data[group] = output.op(the group's elements);
 *
 * An empty group gives 0 for a count, a sum, a dot or a norm, -1 for an index, and NaN for other
 * floating-point results. Its minimum or maximum as an integer is GPUPOOL_ERROR_EMPTY.
 *
 * An index is a position within the group. It counts in C order over the reduced axes, or from the
 * group's offset, or through the arrays of a list in order. */
typedef struct gpupool_array_reduction {
    size_t size;
    const gpupool_array *x;
    /* Only for GPUPOOL_DOT. It may have any type, and is broadcast to x's shape as in NumPy. */
    const gpupool_array *y;

    /* Set at most one of axes, array_count, offsets and keys to define the groups. If none is set,
     * all of x is one group. As an exception, array_count and keys may be set together. */
    uint32_t axes; /* the axes to reduce, as GPUPOOL_AXIS(0) | GPUPOOL_AXIS(2); 0 means all */
    /* Makes x and y point to lists of this many arrays, which may differ in floating-point type and
     * in device. The whole list is one group, unless `each_array` is set. A count of 0 means
     * that x is a single array, and not an empty list. */
    uint32_t array_count;
    /* A vector of I32 or I64 with a stride of 1. Group g has the elements of the vector x from
     * offsets[g] up to but not including offsets[g + 1]. The offsets are read when the work runs.
     * The call fails if the chosen route or worker cannot access x and y directly. */
    const gpupool_array *offsets;
    /* A vector of I32 or I64 in any order, with a key for each element of a vector x or for each
     * row of a matrix x. A group is the elements of one column that have the same key, so each
     * output has key_count rows. Only counts, sums and means can be computed by key.
     *
     * A key outside 0 to key_count - 1 is an error, and no output is then written. The call fails
     * if the chosen route or worker cannot access x and the keys directly. With array_count, `keys`
     * points to a vector for each array of the list. Such a list cannot run in your own stream. */
    const gpupool_array *keys;
    uint64_t key_count;

    const gpupool_output *outputs; /* none may overlap an input or another output */
    size_t output_count;
    double correction;       /* 1 gives the sample variance; a multiple of 1/256, not negative */
    bool skip_nan;           /* leave out NaNs; a dot leaves out each pair that has a NaN */
    bool each_array;         /* with array_count: each array is a group of its own */
    bool skip_negative_keys; /* treat elements or rows with a negative key as padding */
    bool accumulate;         /* with keys: add the results to the outputs, with one rounding */
    uint8_t reserved[4];

    /* Compute only this range of the groups. The result of first_group goes to the first element of
     * each output. A group_count of 0 means all the remaining groups, so make no call for an
     * empty range. */
    uint64_t first_group;
    uint64_t group_count;
    uint64_t first_index; /* added to every index, for an x that is part of a larger array */

    /* These three must be zero for gpupool_enqueue_reduce_array. */
    gpupool_route route;
    int on;             /* GPUPOOL_WORKER(index) makes that worker do all the work */
    void *after_stream; /* as in gpupool_options, but blocking calls can use it too */
} gpupool_array_reduction;
#define GPUPOOL_ARRAY_REDUCTION(...) GPUPOOL_STRUCT(gpupool_array_reduction, __VA_ARGS__)

/* Computes statistics for each group of an array. After a bad argument, no output has been written.
 * After an error in the data, the outputs are unspecified. Such errors are offsets that decrease or
 * run past the end, and integer results that overflow or come from an empty group.
 *
 * If `route` is not null, it receives the route taken. When the calling thread does the work, it
 * uses up to 128 KiB of its stack. Blocks. */
GPUPOOL_API gpupool_status gpupool_reduce_array(gpupool *pool,
                                                const gpupool_array_reduction *reduction,
                                                gpupool_route *route);
GPUPOOL_API gpupool_status gpupool_submit_reduce_array(gpupool *pool,
                                                       const gpupool_array_reduction *reduction,
                                                       const gpupool_options *options,
                                                       gpupool_job **job);

typedef struct gpupool_array_reduction_info {
    size_t size;
    uint64_t group_count;   /* the number of elements in each output */
    uint64_t group_length;  /* elements in a group, with NaNs; 0 with offsets, keys or each_array */
    size_t workspace_bytes; /* what gpupool_enqueue_reduce_array needs; never 0 */
} gpupool_array_reduction_info;
#define GPUPOOL_ARRAY_REDUCTION_INFO()                                                             \
    GPUPOOL_STRUCT(gpupool_array_reduction_info, .group_count = 0)

/* Checks a reduction's shapes, types and outputs, and gives its sizes. It needs no pool and no GPU.
 * It ignores the `data` pointers, so they may be null. */
GPUPOOL_API gpupool_status gpupool_get_array_reduction_info(
    const gpupool_array_reduction *reduction, gpupool_array_reduction_info *info);

/* One of your CUDA streams, and the memory that a reduction needs in order to run there. */
typedef struct gpupool_enqueue_options {
    size_t size;
    void *stream; /* a cudaStream_t; null is the legacy default stream of the current device */
    /* Uninitialised device memory, aligned to 256 bytes. Calls in one stream can share it. */
    void *workspace;
    size_t workspace_bytes;
    /* An optional word of device or pinned memory. If the kernels find an error in the data, they
     * store its gpupool_status there. They store nothing on success, so you can set it to 0 once
     * and check it after many calls. It must not overlap an input or an output. */
    uint32_t *status;
} gpupool_enqueue_options;
#define GPUPOOL_ENQUEUE_OPTIONS(...) GPUPOOL_STRUCT(gpupool_enqueue_options, __VA_ARGS__)

/* Enqueues the reduction's kernels from the calling thread. The results have the same bits as those
 * of a job. The call needs no pool, never waits, and can be captured in a CUDA graph. The stream's
 * GPU must be able to access all the memory directly. */
GPUPOOL_API gpupool_status gpupool_enqueue_reduce_array(const gpupool_array_reduction *reduction,
                                                        const gpupool_enqueue_options *options);

/* One statistic of one group before rounding. It holds no pointers, so it can be sent to another
 * process that has the same byte order. A state of all zero bytes stands for no elements. */
typedef struct gpupool_state {
    uint32_t version; /* the layout's version; a library refuses versions that it does not know */
    uint32_t reserved;
    uint64_t opaque[279];
} gpupool_state;

/* for (i = 0; i < count; i++) add others[i] to totals[i];
 *
 * Both arrays are in host memory, and states can be merged in any order. Two states must come from
 * the same statistic, and either both from floating-point types or both from the same integer type.
 * After a failure, `totals` is unchanged. */
GPUPOOL_API gpupool_status gpupool_state_merge(gpupool_state *totals, const gpupool_state *others,
                                               size_t count);

/* Rounds `count` states into an output in host memory. Each result is what one reduction of all the
 * merged elements would give. The output may ask for any statistic that can be computed from the
 * states. For example, the state of a variance also gives the count, sum, mean, norm and standard
 * deviation. */
GPUPOOL_API gpupool_status gpupool_state_round(const gpupool_state *states, size_t count,
                                               double correction, const gpupool_output *output);

/* Like gpupool_state_round for a count, a sum or a mean, but it adds the output's current value
 * before it rounds. */
GPUPOOL_API gpupool_status gpupool_state_add_to_output(const gpupool_state *states, size_t count,
                                                       const gpupool_output *output);

/* ---- Copies ---- */

/* for (row = 0; row < rows; row++) memcpy(to + row * to_pitch, from + row * from_pitch, bytes);
 *
 * The two may be any kinds of memory, and must not overlap. */
typedef struct gpupool_transfer {
    size_t size;
    void *to;
    const void *from;
    size_t bytes;      /* the length of one row */
    size_t rows;       /* default 1 */
    size_t to_pitch;   /* default `bytes` */
    size_t from_pitch; /* default `bytes` */
    int on;            /* the preferred worker, if several could do the copy */
    int reserved;
    void *after_stream; /* as in gpupool_options, but blocking calls can use it too */
} gpupool_transfer;
#define GPUPOOL_TRANSFER(...) GPUPOOL_STRUCT(gpupool_transfer, __VA_ARGS__)

/* Copies a buffer, or a tile of a matrix. Blocks. */
GPUPOOL_API gpupool_status gpupool_copy(gpupool *pool, const gpupool_transfer *transfer);
GPUPOOL_API gpupool_status gpupool_submit_copy(gpupool *pool, const gpupool_transfer *transfer,
                                               const gpupool_options *options, gpupool_job **job);

typedef struct gpupool_copy_entry {
    void *to;
    const void *from;
    size_t bytes; /* if this is 0, the pointers are ignored */
} gpupool_copy_entry;

/* for (i = 0; i < count; i++) memcpy(entries[i].to, entries[i].from, entries[i].bytes);
 *
 * The entries are copied by one job, in any order. They may mix kinds of memory and directions.
 * Sources may overlap each other. If a destination overlaps another destination or a source, the
 * list is refused before anything is written. */
typedef struct gpupool_transfer_list {
    size_t size;
    const gpupool_copy_entry *entries;
    size_t count; /* at most GPUPOOL_MAX_COPY_ENTRIES */
    int on;       /* the preferred worker, if several could copy an entry */
    int reserved;
    void *after_stream; /* as in gpupool_options, but blocking calls can use it too */
} gpupool_transfer_list;
#define GPUPOOL_TRANSFER_LIST(...) GPUPOOL_STRUCT(gpupool_transfer_list, __VA_ARGS__)

/* Copies all the entries of a list. Blocks. */
GPUPOOL_API gpupool_status gpupool_copy_list(gpupool *pool, const gpupool_transfer_list *list);
GPUPOOL_API gpupool_status gpupool_submit_copy_list(gpupool *pool,
                                                    const gpupool_transfer_list *list,
                                                    const gpupool_options *options,
                                                    gpupool_job **job);

/* One contiguous array, and the segments that hold the same elements in order. Set `from` to
 * scatter the array over the segments, or `to` to gather the segments into it. This works as a list
 * of copies with an entry for each segment, and has the same rule for overlaps. */
typedef struct gpupool_distribution {
    size_t size;
    void *to;
    const void *from;
    const gpupool_segment *segments;
    size_t segment_count;
    size_t element_size;
    void *after_stream; /* as in gpupool_options, but blocking calls can use it too */
} gpupool_distribution;
#define GPUPOOL_DISTRIBUTION(...) GPUPOOL_STRUCT(gpupool_distribution, __VA_ARGS__)

/* Scatters or gathers all the segments at once. Blocks. */
GPUPOOL_API gpupool_status gpupool_copy_segments(gpupool *pool,
                                                 const gpupool_distribution *distribution);
GPUPOOL_API gpupool_status gpupool_submit_copy_segments(gpupool *pool,
                                                        const gpupool_distribution *distribution,
                                                        const gpupool_options *options,
                                                        gpupool_job **job);

/* ---- The application's own kernels ---- */

typedef struct gpupool_call {
    size_t size;
    /* Enqueues work on context->stream without waiting for it, and returns 0 for success. The job
     * ends when that work has finished. The function may be called while jobs that it follows are
     * still running on the same GPU, and the stream then keeps them in order. On a host worker, the
     * function does the work itself. */
    int (*function)(const gpupool_context *context, void *argument);
    void *argument;
    int on; /* default: the worker of a job that it follows, or else the least loaded */
    int reserved;
    void *after_stream; /* as in gpupool_options, but blocking calls can use it too */
} gpupool_call;
#define GPUPOOL_CALL(...) GPUPOOL_STRUCT(gpupool_call, __VA_ARGS__)

/* Calls the function on a worker, and waits for the work that it enqueues. Blocks. */
GPUPOOL_API gpupool_status gpupool_launch(gpupool *pool, const gpupool_call *call);
GPUPOOL_API gpupool_status gpupool_submit_launch(gpupool *pool, const gpupool_call *call,
                                                 const gpupool_options *options, gpupool_job **job);

/* ---- The machine ---- */

/* The topology of this machine or of another one. Querying it needs no pool and no GPU. Only one
 * thread at a time may use it. It owns the strings that its queries give, and none is null.
 *
 * Queries take an index that counts from 0. In their results, CPUs, NUMA nodes and sockets have the
 * system's numbers, and sets of them are in Linux's list format. */
typedef struct gpupool_machine gpupool_machine;

typedef struct gpupool_machine_source {
    size_t size;
    /* An XML file from lstopo. The default is this machine, with this process's restrictions. */
    const char *xml_path;
    const char *const *pci_bus_ids; /* the GPUs, in order; default every NVIDIA GPU, by bus id */
    int gpu_count;
    int reserved;
} gpupool_machine_source;
#define GPUPOOL_MACHINE_SOURCE(...) GPUPOOL_STRUCT(gpupool_machine_source, __VA_ARGS__)

/* A null source means all defaults. The caller owns *machine, which is null after a failure. hwloc
 * does not validate its XML, so an edited file can crash it: see docs/placement.md. */
GPUPOOL_API gpupool_status gpupool_machine_create(const gpupool_machine_source *source,
                                                  gpupool_machine **machine);

/* Describes this machine with the GPUs that CUDA shows to this process, so a GPU's index is its
 * CUDA ordinal. It initialises the driver but creates no context. If CUDA shows no GPUs, as in a
 * build without CUDA, the GPUs are numbered in PCI bus order, and CUDA_VISIBLE_DEVICES selects from
 * those numbers. */
GPUPOOL_API gpupool_status gpupool_machine_create_visible(gpupool_machine **machine);

/* A null machine is allowed. */
GPUPOOL_API void gpupool_machine_destroy(gpupool_machine *machine);

typedef struct gpupool_machine_info {
    size_t size;
    const char *cpu_name; /* empty if unknown */
    const char *cpus;
    const char *allowed_cpus;
    const char *allowed_nodes; /* only those that can hold host memory */
    int socket_count;
    int node_count;
    int gpu_count;
    bool this_machine; /* false if it comes from xml_path or from hwloc's environment variables */
    uint8_t reserved[3];
    int nic_count; /* network cards; each PCI function counts */
    int reserved_too;
} gpupool_machine_info;
#define GPUPOOL_MACHINE_INFO() GPUPOOL_STRUCT(gpupool_machine_info, .cpu_name = NULL)

GPUPOOL_API gpupool_status gpupool_machine_get_info(gpupool_machine *machine,
                                                    gpupool_machine_info *info);

typedef struct gpupool_socket_info {
    size_t size;
    const char *cpus;
    int number;
    int core_count; /* 0 if unknown */
} gpupool_socket_info;
#define GPUPOOL_SOCKET_INFO() GPUPOOL_STRUCT(gpupool_socket_info, .cpus = NULL)

GPUPOOL_API gpupool_status gpupool_machine_get_socket(gpupool_machine *machine, int index,
                                                      gpupool_socket_info *info);

typedef enum gpupool_node_kind {
    GPUPOOL_NODE_ORDINARY = 0,
    GPUPOOL_NODE_SPECIAL, /* HBM, CXL or similar; used only if named or if no other is allowed */
    GPUPOOL_NODE_EMPTY,   /* it has no memory */
    GPUPOOL_NODE_GPU      /* a GPU's memory */
} gpupool_node_kind;

typedef struct gpupool_node_info {
    size_t size;
    const char *cpus;
    const char *allowed_cpus;
    uint64_t memory_bytes;
    int number;
    int socket; /* the socket's number, or -1 if the node is not within one socket */
    gpupool_node_kind kind;
    bool allowed; /* host memory may be put on it */
    uint8_t reserved[3];
} gpupool_node_info;
#define GPUPOOL_NODE_INFO() GPUPOOL_STRUCT(gpupool_node_info, .cpus = NULL)

GPUPOOL_API gpupool_status gpupool_machine_get_node(gpupool_machine *machine, int index,
                                                    gpupool_node_info *info);

/* Unknown values are 0. A topology file gives only bytes_per_second. */
typedef struct gpupool_pcie_link {
    double bytes_per_second; /* each way, before packet overhead */
    int generation;
    int width;
} gpupool_pcie_link;

typedef struct gpupool_gpu_info {
    size_t size;
    const char *name; /* empty if unknown */
    const char *pci_bus_id;
    const char *near_cpus; /* including disallowed ones; all CPUs if its locality is unknown */
    const char *near_nodes;
    const char *uplink_bus_id;   /* its root port, or empty; GPUs on one port share its link */
    gpupool_pcie_link link;      /* its link now; an idle card slows it down to save power */
    gpupool_pcie_link card_link; /* the most that the card can do */
    gpupool_pcie_link slot_link; /* the most that its slot can do */
    gpupool_pcie_link uplink;    /* the root port's link at this moment */
    gpupool_locality locality;
    int socket; /* the socket's number, or -1 if unknown */
    /* `board` is the lowest index of the GPUs on the same board, and `nvlink_group` the lowest of
     * those connected by NVLink. Both include this GPU, so they are its own index if it is
     * alone. */
    int board;
    int nvlink_group;
    int pci_device_id; /* tells models apart; 0 if unknown */
    int reserved;
} gpupool_gpu_info;
#define GPUPOOL_GPU_INFO() GPUPOOL_STRUCT(gpupool_gpu_info, .name = NULL)

GPUPOOL_API gpupool_status gpupool_machine_get_gpu(gpupool_machine *machine, int index,
                                                   gpupool_gpu_info *info);

/* An Ethernet or InfiniBand card. The fields have the same meaning as for a GPU. */
typedef struct gpupool_nic_info {
    size_t size;
    const char *name; /* the system's names for it, as "ib0,mlx5_0"; empty if unknown */
    const char *pci_bus_id;
    const char *near_cpus;
    const char *near_nodes;
    const char *uplink_bus_id; /* a GPU with the same root port shares a PCIe switch with it */
    gpupool_pcie_link link;
    gpupool_locality locality;
    int socket;
} gpupool_nic_info;
#define GPUPOOL_NIC_INFO() GPUPOOL_STRUCT(gpupool_nic_info, .name = NULL)

GPUPOOL_API gpupool_status gpupool_machine_get_nic(gpupool_machine *machine, int index,
                                                   gpupool_nic_info *info);

/* Tells where the worker of GPU `index` would run, in a pool that uses all the machine's GPUs. It
 * fills in name, pci_bus_id, asked_cpus, memory_nodes and locality. The config may be null. Its
 * placement fields and their environment variables apply as in gpupool_create, with the same
 * errors. A pool may also leave out the CPU that takes a GPU's interrupts. */
GPUPOOL_API gpupool_status gpupool_machine_plan(gpupool_machine *machine,
                                                const gpupool_config *config, int index,
                                                gpupool_worker_info *info);

/* Asks the kernel which NUMA nodes hold a range of host memory. For each node number n below
 * node_count, it sets node_bytes[n] to the number of bytes that are resident on that node. It fails
 * with GPUPOOL_ERROR_SYSTEM if the kernel does not tell. */
GPUPOOL_API gpupool_status gpupool_locate_pages(const void *pointer, size_t bytes, int node_count,
                                                uint64_t *node_bytes);

/* The resources that this process may use now. Each limit is the tightest one of its cgroup and the
 * cgroup's ancestors, in cgroup version 1 or 2. It is 0 if there is no limit. */
typedef struct gpupool_process_limits {
    size_t size;
    double cpu_quota; /* in CPUs, so 0.5 is half the time of one CPU */
    uint64_t memory_limit_bytes;
    /* How much more the process can allocate before it reaches that limit or the machine runs out.
     * File caches count as available. */
    uint64_t memory_available_bytes;
} gpupool_process_limits;
#define GPUPOOL_PROCESS_LIMITS() GPUPOOL_STRUCT(gpupool_process_limits, .cpu_quota = 0)

GPUPOOL_API gpupool_status gpupool_get_process_limits(gpupool_process_limits *limits);

/* To name a GPU in gpupool_binding.near, use GPUPOOL_GPU(ordinal). With a zero there, the process's
 * rank selects the GPU. */
#define GPUPOOL_GPU(ordinal) ((int)(ordinal) + 1)

typedef enum gpupool_bind_scope {
    GPUPOOL_BIND_THREAD = 0, /* the calling thread, and threads and processes it starts later */
    GPUPOOL_BIND_PROCESS     /* also the other threads, which get the CPUs but no memory policy */
} gpupool_bind_scope;

/* Says which threads to bind, and near which GPU. Rank R gets GPU R, modulo the number of GPUs.
 * Ranks that are near the same CPUs each get their own whole cores, unless there are too few. CPUs
 * that Slurm or Open MPI has already divided among the ranks are not divided again.
 *
 * If neither `near` nor `rank_count` is set, the rank comes from the environment variables of
 * torchrun, Open MPI, MPICH or Slurm. Without those, the process counts as the only rank. */
typedef struct gpupool_binding {
    size_t size;
    const gpupool_config *config; /* may be null; only its placement fields and `log` are used */
    /* Another process's environment, as a null-terminated list of "NAME=value" strings. If it is
     * set, the launcher's variables are read from it, but the GPUPOOL_* variables are not. */
    const char *const *environment;
    int near;       /* GPUPOOL_GPU(n) binds to all CPUs near GPU n; leave the next two zero */
    int rank;       /* among the processes of this machine, from 0 */
    int rank_count; /* at most 65536 */
    gpupool_bind_scope scope;
} gpupool_binding;
#define GPUPOOL_BINDING(...) GPUPOOL_STRUCT(gpupool_binding, __VA_ARGS__)

/* Binds the caller to the allowed CPUs and memory near its GPU, without creating a CUDA context.
 * Existing pages are not moved. A null binding means all defaults. If `device` is not null, it
 * receives the GPU's ordinal, or -1 if there is no GPU.
 *
 * If there is no GPU or the system refuses the binding, the call still succeeds, and gives `log` a
 * message that starts with "not placed". With strict placement, it fails instead. */
GPUPOOL_API gpupool_status gpupool_bind(const gpupool_binding *binding, int *device);

typedef struct gpupool_binding_info {
    size_t size;
    const char *pci_bus_id;
    const char *cpus;
    const char *memory_nodes;
    const char *rank_variable; /* the launcher's variable that gave the rank, or empty */
    int gpu;                   /* the GPU's index */
    int rank;
    int rank_count;
    gpupool_locality locality;
    bool shares_cores; /* there are too few cores for each rank to have its own */
    uint8_t reserved[7];
} gpupool_binding_info;
#define GPUPOOL_BINDING_INFO() GPUPOOL_STRUCT(gpupool_binding_info, .cpus = NULL)

/* Tells what gpupool_bind would do on that machine. It fails with GPUPOOL_ERROR_NO_DEVICE if the
 * machine has no GPU. */
GPUPOOL_API gpupool_status gpupool_machine_plan_binding(gpupool_machine *machine,
                                                        const gpupool_binding *binding,
                                                        gpupool_binding_info *info);

#ifdef __cplusplus
}
#endif

/* ---- The temporary structs behind the macros ---- */

#ifndef __cplusplus
#define GPUPOOL_TEMPORARY(type, ...) (&(type){__VA_ARGS__})
#else
template <class T> inline T *gpupool_temporary(T &&value) {
    return &value;
}

/* C++ compilers warn about the fields that these macros leave out. g++ does not warn about macros
 * from a system header. The pragma makes the rest of this file a system header, so this section
 * comes last. With nvcc, and with clang 18 and later, the warning cannot be turned off for one
 * macro alone, so it stays off for the rest of the source file. */
#if defined(__NVCC__) || (defined(__clang__) && __clang_major__ == 18)
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
#elif defined(__clang__) && __clang_major__ > 18
#pragma clang diagnostic ignored "-Wmissing-designated-field-initializers"
#elif !defined(__clang__) && __INCLUDE_LEVEL__ > 0
#pragma GCC system_header
#endif
#define GPUPOOL_TEMPORARY(type, ...) gpupool_temporary(type{__VA_ARGS__})
#endif

#endif
