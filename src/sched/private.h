/* The scheduler's structs, and what its files offer each other. Each file uses only those that are
 * listed below it.
 *
 * Locks are taken in this order: a job's, then its predecessors', then a worker's, then any other.
 * No lock is held while a backend works or the application's code runs. */
#ifndef GP_SCHED_PRIVATE_H
#define GP_SCHED_PRIVATE_H

#include "backend/usage.h"
#include "sched/admission.h"
#include "sched/queue.h"

typedef struct gp_worker gp_worker;
typedef struct gp_lane gp_lane;

/* ---- Jobs ---- */

/* A batch on one of a GPU worker's lanes. The lane is -1 if there is none. */
typedef struct gp_position {
    uint64_t sequence;
    int lane;
} gp_position;

/* A follower's link to one predecessor. */
typedef struct gp_edge {
    gpupool_job *predecessor; /* null once that has ended */
    gpupool_job *follower;
    STAILQ_ENTRY(gp_edge) link; /* among the predecessor's followers */
    gp_position on_device;      /* the predecessor's batch, if the device keeps the order */
} gp_edge;

typedef enum gp_job_stage {
    GP_JOB_OPEN,
    GP_JOB_FINISHING, /* nothing is left to wait for, and a thread is about to finish it */
    GP_JOB_FINISHED,  /* the status is final; the callback may still be due */
    GP_JOB_ENDED
} gp_job_stage;

/* A worker that starts a job races with any thread that cancels or fails it. The first of them to
 * change the job's claim wins. */
typedef enum gp_job_claim {
    GP_UNCLAIMED,
    GP_STARTED,
    GP_STOPPED
} gp_job_claim;

enum {
    /* A link of a chain and a join of two jobs then need no allocation. */
    GP_INLINE_EDGES = 2,
    /* The trace keeps the same number of bytes of a label. */
    GP_LABEL_SIZE = 48
};

struct gpupool_job {
    /* These do not change once the job is accepted. `sched` is valid until the job has ended. */
    gp_sched *sched;
    uint64_t pool_number;
    unsigned process;
    int home; /* the worker whose load it adds to, or GP_ANY_HOST */
    gp_ticket ticket;
    uint64_t trace_id;
    const gp_job_type *type;
    void *state;
    gp_item *items;
    gp_edge *edges;
    uint32_t item_count;
    uint32_t edge_count;
    gp_mark mark; /* the point in the application's stream that it follows */
    void (*callback)(gpupool_job *job, gpupool_status status, void *user);
    void *user;
    bool urgent;
    bool collect;
    bool internal; /* these two are as in gp_job_spec */
    bool linkable;
    bool one_gpu_task; /* all of it is one task on a GPU, so it can follow others on the device */
    bool caller_waits; /* the submitter offers to wait for the job's batches itself */

    atomic_bool forced; /* a stream is to follow it, so it must not be held */
    atomic_int references;
    _Atomic(gp_job_claim) claim;
    _Atomic(int64_t) started_ns;

    pthread_mutex_t lock; /* guards all below */
    gp_job_stage stage;
    gpupool_status status;
    char *message;
    uint32_t blockers;           /* predecessors that keep it from beginning */
    uint32_t predecessors;       /* predecessors that have not ended; the mark counts as one */
    uint32_t open_work;          /* work items that are under way or suspended */
    bool mark_blocks;            /* the mark is one of the blockers */
    bool follows_mark_on_device; /* it was forced before its stream reached the mark */
    gp_position enqueued;        /* its batch, once that has started, if the job is linkable */
    gp_lane *lane_to_complete;   /* set when the caller is to wait for its batch there */
    STAILQ_HEAD(, gp_edge) followers;
    gp_waiter *waiters;
    gpupool_job *next; /* in a gp_job_list, or in a store */
    gpupool_job *next_forced;
    int64_t now_ns; /* the time of the latest thing that happened to it */
    gpupool_job_info info;

    /* These are not cleared when the memory is reused. */
    gp_item item; /* its only work item, and later its callback */
    char label[GP_LABEL_SIZE];
    gp_edge inline_edges[GP_INLINE_EDGES];
    _Alignas(uint64_t) char inline_state[GP_JOB_STATE_BYTES];
};

/* Jobs in the order in which they came, linked by their `next`. All zero is an empty list. */
typedef struct gp_job_list {
    gpupool_job *first;
    gpupool_job *last;
} gp_job_list;

static inline void gp_job_list_append(gp_job_list *list, gpupool_job *job) {
    job->next = NULL;
    if (list->first)
        list->last->next = job;
    else
        list->first = job;
    list->last = job;
}

/* The list must not be empty. */
static inline gpupool_job *gp_job_list_take(gp_job_list *list) {
    gpupool_job *const job = list->first;
    list->first = job->next;
    return job;
}

/* Marks the job as started or as stopped. Returns false if the other side came first. */
static inline bool gp_job_try_claim(gpupool_job *job, gp_job_claim claim) {
    gp_job_claim seen = GP_UNCLAIMED;
    return atomic_compare_exchange_strong(&job->claim, &seen, claim) || seen == claim;
}

/* A job passes from core to core, and fetching it ahead of time hides most of what that costs. */
static inline void gp_job_prefetch(const gpupool_job *job) {
    for (size_t at = 0; at <= offsetof(gpupool_job, label); at += GP_CACHE_LINE)
        __builtin_prefetch((const char *)job + at, 1);
}

/* The memory of one worker's ended jobs, kept for the next ones. */
typedef struct gp_store {
    _Alignas(GP_CACHE_LINE) pthread_mutex_t lock;
    gpupool_job *spare;
    _Alignas(GP_CACHE_LINE) _Atomic(gpupool_job *) returned;
    atomic_uint returned_count;
} gp_store;

/* ---- Workers ---- */

/* One batch in flight. */
typedef struct gp_slot {
    gp_batch batch;
    gp_item_list held; /* followers that cannot be enqueued until this batch has ended */
    gp_item piece;     /* the batch's task, if that is a piece of a longer copy */
    bool throttled;    /* it counts in the lane's `throttled_batches` */
    bool caller_waits; /* the job's submitter waits for it, in place of the completion thread */
} gp_slot;

/* The worker's lock guards a lane. Its batches are numbered from 0, and use its slots in turn. */
struct gp_lane {
    gp_worker *worker;
    int index;
    gp_queue queue;
    uint64_t taken;   /* batches [started, taken) are being enqueued */
    uint64_t started; /* batches [ended, started) are on the device */
    uint64_t ended;   /* batches before this one have ended */
    /* No batch from this one on runs the application's work, or waits for it. */
    uint64_t application_end;
    unsigned throttled_batches; /* how many of the batches in flight are throttled */
    bool completing;            /* some thread is waiting for the oldest batch, or ending it */
    pthread_cond_t condition;
    bool has_thread; /* only the worker's thread uses this and `thread` */
    pthread_t thread;
    gp_slot slots[GP_LANE_SLOTS];
};

typedef gpupool_status (*gp_command)(gp_worker *worker);

/* Passed between a worker's thread and whoever starts or stops it, by the two semaphores. */
typedef struct gp_control {
    pthread_t thread;
    sem_t sent;
    sem_t done;
    gp_command command;
    gp_failure reply;
    bool has_thread;
    bool needs_stop_hook;
    bool running; /* it has been sent gp_worker_run, and will answer when that returns */
} gp_control;

typedef struct gp_busy_stream gp_busy_stream;

/* The streams of one device that jobs wait for, and the threads that sleep on them. */
typedef struct gp_stream_waits {
    _Alignas(GP_CACHE_LINE) pthread_mutex_t lock; /* guards the rest, and the streams */
    pthread_cond_t condition;
    TAILQ_HEAD(, gp_busy_stream) streams;
    int stream_count;
    int thread_count;
    int thread_limit;
    bool stopping;
    pthread_t threads[GP_MOST_MARK_WAITS];
} gp_stream_waits;

struct gp_worker {
    gp_inbox inbox;

    /* Up to `lanes`, these do not change while the worker runs. */
    _Alignas(GP_CACHE_LINE) gp_sched *sched;
    const gp_backend *backend;
    void *engine;
    void *state; /* what the start hook left */
    int index;
    int device;
    int node;
    int lane_count; /* 0 on a host worker */
    gp_lane *lanes;
    atomic_bool faulted; /* once this is set, `fault` does not change */
    gp_failure fault;
    gp_control control;
    gp_stream_waits stream_waits;

    _Alignas(GP_CACHE_LINE) atomic_uint exit_delays; /* see gp_delay_exit */
    _Atomic(uint64_t) jobs_ended;
    _Atomic(uint64_t) wakeups;
    atomic_bool inbox_has_priority; /* the inbox has an urgent item or a callback */
    bool was_idle;                  /* only its own thread uses this */

    /* The shared queue's lock guards a host worker's place in the list of idle workers. One that
     * `was_idle` but is off the list has been woken for that queue, and counts in its `waking`. */
    bool idle;
    LIST_ENTRY(gp_worker) idle_link;

    pthread_mutex_t lock; /* guards all below, and the lanes */
    gp_queue queue;       /* a host worker's own work, or a GPU worker's for any compute lane */
    gp_item_list callbacks;
    gp_turns turns;
    unsigned last_queue[2]; /* the queue that was served last: for any item, and for urgent ones */
    uint64_t moves;         /* how often an item has left a ready queue for another place */
    bool masks_wakeups;     /* when it last slept, some kinds of item would not have woken it */
    bool stopping;
    gp_slot host_slot;
    gp_usage usage;
};

static inline bool gp_worker_is_host(const gp_worker *worker) {
    return worker->device < 0;
}

/* Work that any host worker can do. */
typedef struct gp_shared_queue {
    _Alignas(GP_CACHE_LINE) pthread_mutex_t lock;
    gp_queue queue;
    LIST_HEAD(, gp_worker) idle;
    unsigned waking; /* workers that were woken for this queue and have not looked at it yet */
} gp_shared_queue;

/* Ended jobs that wait for gpupool_collect, and the first error that no one has been told of. */
typedef struct gp_done_queue {
    _Alignas(GP_CACHE_LINE) pthread_mutex_t lock;
    gp_job_list jobs;
    int descriptor;
    gp_failure unreported;
} gp_done_queue;

struct gp_sched {
    /* The pool, the placement and the trace are gone after gp_sched_destroy. */
    gpupool *pool;
    gpupool_config config;
    gp_placement *placement;
    gp_trace *trace;
    gp_worker *workers;
    gp_store *stores; /* for each worker, and one for GP_ANY_HOST */
    int gpu_count;
    int worker_count;
    int64_t created_ns;
    uint64_t pool_number;
    unsigned process;
    atomic_bool exiting;
    atomic_int running_hosts; /* so many host workers, from the first on, have started; else 0 */
    _Atomic(gpupool_job *) idle_job; /* it is accepted once the pool is idle */

    gp_admission admission;
    gp_shared_queue shared;
    gp_done_queue done;

    /* The public calls that are inside the pool, counted by their thread's shard. */
    struct {
        _Alignas(GP_CACHE_LINE) atomic_uint count;
    } callers[GP_THREAD_SHARDS];
    sem_t callers_left;

    atomic_uint references; /* the pool's, and one for each call on an unfinished job's handle */
    pthread_mutex_t hosts_lock;
    pthread_mutex_t fault_lock;
    _Atomic(uint64_t) last_trace_id;
    void (*clean)(gpupool *pool);
    gp_waiter exit_waiter;
    gp_sched *next_in_process;
};

/* For GP_ROLE_COMPUTE this is the first of the compute lanes. */
static inline gp_lane *gp_lane_for(const gp_worker *worker, gp_role role) {
    return &worker->lanes[gp_lane_of(role, worker->sched->config.compute_lanes)];
}

/* Which tally and which store serve the jobs of a home. */
static inline int gp_home_index(const gp_sched *sched, int home) {
    return home == GP_ANY_HOST ? sched->worker_count : home;
}

/* ---- handle.c ---- */

/* Sleeps until the job has ended, and returns its status. */
gpupool_status gp_job_await(gpupool_job *job, int64_t timeout_ns);

/* ---- worker.c ---- */

/* Runs jobs until the worker is told to stop. */
gpupool_status gp_worker_run(gp_worker *worker);
gpupool_context gp_worker_context(const gp_worker *worker, int lane);

/* ---- completion.c ---- */

/* The worker calls this to give the lane its stream and its completion thread, if it lacks them. */
gpupool_status gp_lane_open(gp_lane *lane);
/* The worker calls this once the backend has started the slot's batch, or on the host done it. */
void gp_batch_started(gp_worker *worker, gp_slot *slot);
/* The worker calls this once it is stopping. */
void gp_lanes_join(gp_worker *worker);
/* Waits for the lane's oldest batch and ends it. The lane's `completing` must have been set
 * for the calling thread. */
void gp_lane_complete_batch(gp_lane *lane);

/* ---- tracing.c ---- */

/* The pool must have a trace. */
void gp_batch_trace(const gp_worker *worker, const gp_batch *batch);

/* ---- stream_waits.c ---- */

void gp_stream_waits_init(gp_stream_waits *waits);
/* Makes sure that gp_stream_wait_add cannot fail for the job. Whatever this returns, the caller
 * passes *spare on to that function or frees it. */
gpupool_status gp_stream_wait_prepare(const gpupool_job *job, gp_busy_stream **spare);
void gp_stream_wait_add(gpupool_job *job, gp_busy_stream *spare);
/* Ends the threads. No job may be unfinished. */
void gp_stream_waits_stop(gp_stream_waits *waits);

/* ---- job.c: gp_jobs_run_deferred must follow any of these. ---- */

/* Links an admitted job to its predecessors, and lets it begin if it can. */
void gp_job_accept(gpupool_job *job);
/* The item's task, or a piece of it, is on the device. */
void gp_job_task_started(gp_item *item, const gp_batch *batch, uint64_t sequence);
void gp_job_task_ended(gp_item *item, const gp_batch *batch, int worker, int64_t now_ns);
void gp_job_mark_reached(gpupool_job *job, const gp_failure *failure);
void gp_job_callback_returned(gpupool_job *job);
/* Tells the job's submitter to call gp_lane_complete_batch. */
void gp_job_wake_caller(gpupool_job *job, gp_lane *lane);
/* Makes the workers enqueue the job at once, with the held jobs that it follows. */
void gp_job_force(gpupool_job *job);
/* The caller holds the job's lock, which this releases. */
gpupool_status gp_job_cancel_and_unlock(gpupool_job *job);
/* Accepts the scheduler's `idle_job`, if there is one and the pool is idle. */
void gp_job_accept_if_idle(gp_sched *sched);
/* Finishes and ends every job that this thread has made ready for it. No lock may be held. */
void gp_jobs_run_deferred(void);

/* ---- batch.c ---- */

/* The slot of the next batch that can start, or null. It needs the worker's lock. */
gp_slot *gp_batch_take(gp_worker *worker);

/* ---- dispatch.c ---- */

/* These need the job's lock. Only an item that has not started can be withdrawn. */
void gp_item_send(gp_item *item);
bool gp_item_withdraw(gp_item *item);
/* Moves a waiting item to where it belongs now that its job is forced. */
void gp_item_reconsider(gp_item *item);

/* The rest need the worker's lock. */

/* Moves the inbox's items to where they wait, unless that can be put off. */
void gp_worker_check_inbox(gp_worker *worker);
/* Returns the kinds of item that should wake a worker that has found nothing to start. */
unsigned gp_worker_wake_mask(gp_worker *worker);

/* ---- lanes.c: these need the worker's lock. ---- */

/* The unfinished batches that a job follows on the device. */
typedef struct gp_links {
    uint32_t lanes;                  /* a bit for each lane that has one */
    uint64_t sequence[GP_MAX_LANES]; /* the last of them on that lane */
} gp_links;

/* Puts an item of a GPU worker in a ready queue, or holds it behind a batch. */
void gp_item_assign_queue(gp_worker *worker, gp_item *item);
/* Finds a queued item's links. If it no longer belongs in its queue, moves it and returns false. */
bool gp_item_confirm_queue(gp_worker *worker, gp_item *item, gp_links *links);
gp_lane *gp_emptiest_compute_lane(gp_worker *worker);

/* ---- shared_queue.c ---- */

void gp_shared_queue_init(gp_shared_queue *shared);
void gp_shared_queue_push(gp_sched *sched, gp_item *item);
/* Lists a host worker as idle, or takes it off that list. Returns whether it may sleep. */
bool gp_shared_queue_update_idle(gp_worker *worker, bool has_work);

/* ---- done_queue.c ---- */

/* Keeps an ended job for gpupool_collect, or its error for a drain. It needs the job's lock. */
void gp_done_queue_add(gpupool_job *job);
/* Returns the kept error, and forgets it. */
gpupool_status gp_done_queue_take_error(gp_done_queue *done);
void gp_done_queue_close(gp_sched *sched);

/* ---- store.c ---- */

/* Returns uninitialised memory for a job, or null. */
gpupool_job *gp_job_allocate(const gp_sched *sched, int home);
/* Frees a state that is from malloc. The type may be null. */
void gp_free_state(const gp_job_type *type, void *state);
/* Frees what only an unfinished job needs. */
void gp_job_free_work(gpupool_job *job);
/* This calls the backend, so no lock may be held. */
void gp_job_drop_mark(const gpupool_job *job);
/* Frees a job that was never accepted. */
void gp_job_discard(gpupool_job *job);
void gp_job_set_message(gpupool_job *job, const char *message);
/* Gives up a reference, and keeps the memory for reuse. The scheduler must still exist. */
void gp_job_recycle(gpupool_job *job);
void gp_job_unreference(gpupool_job *job);
void gp_store_empty(gp_store *store);

/* ---- sched.c ---- */

/* A reference keeps the scheduler's memory, but not its threads or engines. */
void gp_sched_retain(gp_sched *sched);
void gp_sched_release(gp_sched *sched);

/* ---- query.c ---- */

/* If the failure is a fault, marks every worker that has the device as faulted. */
void gp_sched_note_fault(gp_sched *sched, int device, const gp_failure *failure);

/* ---- process.c ---- */

/* A thread delays the process's exit while it may be in a backend or in the application's code.
 * Once the process is exiting, gp_delay_exit and gp_stop_if_exiting never return. */
void gp_delay_exit(gp_worker *worker);
void gp_stop_if_exiting(gp_worker *worker);
void gp_allow_exit(gp_worker *worker);
/* Fails a call that comes after destroy or exit has begun. No lock may be held. */
gpupool_status gp_fail_closed(bool exiting);
void gp_sched_unwatch_exit(gp_sched *sched);
/* A number that changes in the child of a fork. */
unsigned gp_process_number(void);
gpupool_status gp_check_process(unsigned process);

#endif
