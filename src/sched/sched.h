/* The scheduler: workers, their queues and lanes, under one lock.
 *
 * Workers hold the lock once a batch and never while they call a backend or the application. */
#ifndef GP_SCHED_H
#define GP_SCHED_H

#include "observe/busy.h"
#include "observe/trace.h"
#include "sched/job.h"

#include <pthread.h>
#include <semaphore.h>

typedef struct gp_worker gp_worker;

enum {
    GP_WAITER_GROUPS = 64,
    GP_DEFERRED_WAKES = 8,
    GP_BRIEF_FUNCTIONS = 13,
    GP_INBOX_SLOTS = 2048
};

/* Where one of the pool's threads sleeps. It can be rung without the scheduler's lock. */
typedef struct gp_sleeper {
    bool asleep; /* under the scheduler's lock: nobody who holds that has rung yet */
    bool rung;   /* under `lock` */
    pthread_mutex_t lock;
    pthread_cond_t bell;
} gp_sleeper;

/* A thread asleep in CUDA cannot hear of new jobs, so each lane in use has a watcher that sleeps
 * there in the worker's place. It also ends the jobs, which saves a waiter one wake-up. */
typedef struct gp_lane {
    gp_worker *worker;
    gp_batch *slots;
    uint64_t started; /* batches [ended, started) are in flight */
    uint64_t ended;
    uint64_t brief_from; /* the batches from this one on are all expected to be brief */
    unsigned calls;      /* of those in flight, the application's own, which may run for any time */
    int index;
    bool watched; /* only the worker's thread uses this and `watcher` */
    pthread_t watcher;
    gp_sleeper sleeper;
} gp_lane;

typedef enum gp_activity {
    GP_BUSY_ANY,
    GP_BUSY_COMPUTE,
    GP_BUSY_COPY,
    GP_BUSY_UPLOAD,
    GP_BUSY_DOWNLOAD,
    GP_BUSY_COUNT
} gp_activity;

/* The queues of one worker, or those that all host workers share. */
typedef struct gp_station {
    gp_part_queue parts[GP_ROLE_COUNT];
    gp_part_queue callbacks;
    size_t waiting;
} gp_station;

typedef gpupool_status (*gp_order)(gp_worker *worker);

struct gp_worker {
    gp_sched *sched;
    const gp_backend *backend;
    int index;
    int device;
    int node;
    int lane_count;
    gp_lane *lanes;

    /* Passed between the thread and whoever gives it orders, by the two semaphores. */
    pthread_t thread;
    sem_t ordered;
    sem_t obeyed;
    gp_order order;
    gp_failure reply;
    bool alive;
    bool hooked;
    bool serving;
    void *engine;
    void *state;

    /* Written under the lock; routing reads them without it. */
    atomic_bool faulted; /* then `fault` no longer changes */
    gp_failure fault;

    /* Used by submitting threads. */
    _Alignas(GP_CACHE_LINE) atomic_size_t assigned; /* jobs ever homed here */
    unsigned listening; /* under inbox_lock: a bit for each role that it sleeps waiting for */

    /* Under the lock. */
    _Alignas(GP_CACHE_LINE) atomic_size_t finished; /* of those assigned; read without the lock */
    gp_station station;
    gp_sleeper sleeper;
    const gp_lane *starting; /* where it is putting a batch just now, or null */
    bool searching;          /* a host worker that is about to look at the shared queues */
    bool stopping;
    unsigned urgent_streak;
    unsigned brief_streak;
    unsigned urgent_turn;
    unsigned normal_turn;
    uintptr_t brief_functions[GP_BRIEF_FUNCTIONS]; /* by hash: those whose last launch was brief */
    gpupool_counters counters;
    gp_busy busy[GP_BUSY_COUNT];
};

/* A thread in gpupool_drain. */
typedef struct gp_drain {
    struct gp_drain *next;
    uint64_t epoch;
    size_t remaining;
} gp_drain;

typedef struct gp_sched_setup {
    gpupool *pool;
    const gpupool_config *config; /* with its defaults filled in */
    gp_placement *placement;
    gp_trace *trace;
    const gp_backend *gpu_backend;
    int gpu_count;
    const int *devices;
} gp_sched_setup;

/* One of the two is null. */
typedef struct gp_wake_up {
    pthread_cond_t *condition;
    gp_sleeper *sleeper;
} gp_wake_up;

struct gp_sched {
    /* Fixed at creation. The pool, placement, trace and workers are gone after gp_sched_destroy. */
    gpupool *pool;
    gpupool_config config;
    gp_placement *placement;
    gp_trace *trace;
    gp_worker *workers;
    int gpu_count;
    int worker_count;
    int64_t created_ns;
    unsigned process;
    atomic_bool halted; /* the process is exiting */
    atomic_bool hosts_started;
    pthread_mutex_t hosts_lock;
    gp_sched *next_in_process;

    /* Used by submitting threads. */
    _Alignas(GP_CACHE_LINE) atomic_uint callers;
    sem_t callers_left;
    pthread_mutex_t spare_lock;
    gpupool_job *spare;         /* under spare_lock */
    atomic_size_t admitted;     /* jobs ever counted against the bound */
    atomic_size_t retired_seen; /* a recent value of `retired` */
    pthread_mutex_t inbox_lock; /* among writers; may be taken under `lock` */
    size_t inbox_read_seen;

    /* The inbox: submitted jobs [inbox_read, inbox_written) that nobody has accepted yet. */
    _Alignas(GP_CACHE_LINE) atomic_size_t inbox_written;
    _Alignas(GP_CACHE_LINE) gpupool_job *inbox[GP_INBOX_SLOTS];

    /* Used by releasing threads. */
    _Alignas(GP_CACHE_LINE) _Atomic(gpupool_job *) returned;
    atomic_size_t returned_count;
    atomic_size_t references; /* the pool's, and one for each job's memory */

    _Alignas(GP_CACHE_LINE) pthread_mutex_t lock; /* guards all below */
    int64_t now_ns;                               /* when the event being handled happened */
    uint64_t last_id;
    size_t unfinished;
    atomic_size_t retired; /* of those admitted; this and the next are read without the lock */
    atomic_size_t inbox_read;
    unsigned wake_count;
    unsigned threads_outside; /* pool threads in a backend or in the application's code */
    unsigned hosts_searching;
    unsigned submitters_waiting;
    bool closed;
    gpupool_job *ripe_first;
    gpupool_job *ripe_last;
    gp_drain *drains;
    gpupool_job *idle_job; /* not accepted until no other job is unfinished */
    gp_wake_up wakes[GP_DEFERRED_WAKES];
    gp_station hosts;
    gpupool_job *collected_first;
    gpupool_job *collected_last;
    int descriptor;
    gp_failure unreported;
    pthread_cond_t room;
    pthread_cond_t quiet; /* a drain is over, or a thread came back after the halt */
    pthread_cond_t progress[GP_WAITER_GROUPS];
};

static inline bool gp_worker_is_host(const gp_worker *worker) {
    return worker->device < 0;
}

static inline bool gp_lane_is_brief(const gp_lane *lane) {
    return lane->brief_from <= lane->ended;
}

static inline bool gp_sched_is_gpu(const gp_sched *sched, int worker) {
    return worker >= 0 && worker < sched->gpu_count;
}

static inline pthread_cond_t *gp_job_progress(const gpupool_job *job) {
    return &job->sched->progress[job->id % GP_WAITER_GROUPS];
}

/* For counts that only the holder of the lock changes, so that no locked instruction is needed. */
static inline void gp_increment(atomic_size_t *count) {
    atomic_store_explicit(count, atomic_load_explicit(count, memory_order_relaxed) + 1,
                          memory_order_release);
}

static inline bool gp_sched_is_idle(const gp_sched *sched) {
    return sched->retired == sched->admitted;
}

/* sched.c */

gpupool_status gp_sched_create(const gp_sched_setup *setup, gp_sched **created);
/* Call it after gp_crew_stop. Job handles keep what they need alive. */
void gp_sched_destroy(gp_sched *sched);
void gp_sched_unreference(gp_sched *sched);
/* Brackets a public call, so that destroy waits for it. Enter fails once destroy has begun. */
gpupool_status gp_sched_enter(gp_sched *sched);
void gp_sched_leave(gp_sched *sched);
gpupool_status gp_sched_drain(gp_sched *sched);
/* Refuses new jobs and calls, and waits for the old ones. Returns as drain does. */
gpupool_status gp_sched_close(gp_sched *sched);
/* The failure for a call that comes too late. No lock may be held. */
gpupool_status gp_sched_refuse(const gp_sched *sched);

/* The working worker of [first, end) with the least load; on `device`, unless that is negative.
 * If all have faulted it is one of those, and if there is none, -1. No lock is needed. */
int gp_sched_least_loaded(const gp_sched *sched, int first, int end, int device);
/* Fails if the worker's device has faulted, and starts the host workers if it is one of them. */
gpupool_status gp_sched_need_worker(gp_sched *sched, int worker);

/* lock.c */

void gp_lock(gp_sched *sched);
void gp_unlock(gp_sched *sched);
/* Wakes the sleepers once the lock is released, so that they do not wake only to wait for it. */
void gp_wake(gp_sched *sched, pthread_cond_t *condition);
/* Delivers those wake-ups with the lock still held. */
void gp_wake_now(gp_sched *sched);
void gp_wake_sleeper(gp_sched *sched, gp_sleeper *sleeper);
/* Releases the lock for a while. It may return early, so call it in a loop. False means that the
 * deadline, unless negative, has passed. */
bool gp_sleep(gp_sched *sched, pthread_cond_t *condition, int64_t deadline_ns);
int64_t gp_deadline(int64_t timeout_ns);
void gp_condition_init(pthread_cond_t *condition);
void gp_sleeper_init(gp_sleeper *sleeper);
void gp_sleeper_destroy(gp_sleeper *sleeper);
void gp_sleeper_ring(gp_sleeper *sleeper);
/* Releases the lock until the sleeper is rung, which may have been for something done already. */
void gp_sleeper_doze(gp_sched *sched, gp_sleeper *sleeper);
/* A pool thread releases the lock to enter a backend or the application's code, and takes it again.
 * Neither returns once the process is exiting. */
void gp_go_outside(gp_sched *sched);
void gp_come_back(gp_sched *sched);
void gp_semaphore_wait(sem_t *semaphore);

/* admit.c: these need the lock. */

/* Accepts the jobs in the inbox. Whoever needs to see every submitted job calls it first. */
void gp_inbox_absorb(gp_sched *sched);
/* Before a worker sleeps: has submitters ring it. False if there is more in the inbox. */
bool gp_inbox_listen(gp_worker *worker);

/* queue.c: these need the lock. */

void gp_station_init(gp_station *station);
void gp_worker_wake(gp_worker *worker);
/* A host worker says whether it is about to look at the shared queues. One that stops looking
 * wakes others for what it leaves there. */
void gp_worker_search(gp_worker *worker, bool searching);
/* The part that the worker should take next from a queue, or null. */
gp_part *gp_worker_peek(const gp_worker *worker, gp_part_queue *queue);
gpupool_job *gp_worker_take_callback(gp_worker *worker);

/* batch.c, lane.c and account.c: these need the lock. */

/* The next batch that has room on its lane, or null. */
gp_batch *gp_batch_take(gp_worker *worker);
bool gp_batch_is_brief(gp_worker *worker, const gp_batch *batch);
void gp_batch_started(gp_worker *worker, gp_batch *batch);
void gp_batch_ended(gp_worker *worker, gp_batch *batch);
void gp_account_batch(gp_worker *worker, const gp_batch *batch);
gpupool_counters gp_account_read(const gp_worker *worker);

/* worker.c */

/* Runs jobs until the worker is told to stop. */
gpupool_status gp_worker_serve(gp_worker *worker);
gpupool_context gp_worker_context(const gp_worker *worker, int lane);

/* watcher.c */

/* The worker calls it, without the lock. It fails the batch if the thread cannot start. */
void gp_lane_need_watcher(gp_lane *lane, gp_batch *batch);

/* crew.c: call these without the lock. */

/* Starts the GPU workers together, or the host workers of a pool that has none. */
gpupool_status gp_crew_start(gp_sched *sched);
gpupool_status gp_crew_need_hosts(gp_sched *sched);
/* Runs the stop hooks, then `clean` on one worker while every engine is still open, and then ends
 * the threads. No job may be unfinished. */
void gp_crew_stop(gp_sched *sched, gp_order clean);

/* collect.c */

/* Needs the lock. */
void gp_collect_add(gpupool_job *job);
void gp_collect_close(gp_sched *sched);
gpupool_status gp_collect_descriptor(gp_sched *sched, int *descriptor);
size_t gp_collect_take(gp_sched *sched, size_t capacity, gpupool_job **jobs);

/* process.c */

/* Registers the exit and fork hooks for the scheduler; after CUDA has started, if it uses CUDA. */
gpupool_status gp_process_join(gp_sched *sched);
void gp_process_leave(gp_sched *sched);
/* Holds the main thread for ever if another thread is exiting: given an error, it would return from
 * main and change the exit status. No lock may be held. */
void gp_process_yield_to_exit(void);
/* Counts forks. */
unsigned gp_process_id(void);
gpupool_status gp_process_check(const gp_sched *sched);

#endif
