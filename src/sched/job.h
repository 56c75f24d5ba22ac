/* Jobs and their parts.
 *
 * A job is accepted, begins once its predecessors let it, runs as parts that each do one task at a
 * time, is concluded when no part and no predecessor is left, and ends after its callback. Failure
 * and cancellation only set the status and withdraw queued parts: every job ends the same way. */
#ifndef GP_JOB_H
#define GP_JOB_H

#include "backend/backend.h"

#include <stdatomic.h>
#include <sys/queue.h>

typedef struct gp_sched gp_sched;

/* Stand-ins for a worker's index. */
enum {
    GP_ANY_HOST = -1,
    GP_ANY_GPU = -2 /* only while routing */
};

typedef struct gp_part gp_part;
typedef TAILQ_HEAD(gp_part_queue, gp_part) gp_part_queue;

struct gp_part {
    gp_task task; /* first, so that a task leads back to its part */
    gpupool_job *job;
    gp_part *sibling;
    gp_part_queue *queue; /* where it waits, or null */
    TAILQ_ENTRY(gp_part) link;
    int64_t queued_ns;
    int worker;
    int node;       /* for GP_ANY_HOST: the node to prefer, or -1 */
    uint8_t passed; /* how often a farther worker took the part behind it */
    bool pressing;  /* on the host, goes ahead of normal work */
    bool sidelong;  /* on a GPU, takes the peer lane, to overlap with work of its own role */
    bool parked;    /* `queue` is no worker's */
};

/* How a kind of job goes on. These run under the scheduler's lock and may queue parts; any may be
 * null. */
typedef struct gp_job_kind {
    /* The job is free to start, and has not failed. */
    void (*begin)(gpupool_job *job);
    /* A part's task is over, or was withdrawn because the job has failed. */
    void (*advance)(gp_part *part);
    /* Nothing is left, whatever the status. If this queues a part, it runs again. */
    void (*conclude)(gpupool_job *job);
} gp_job_kind;

/* A follower's link to one predecessor. */
typedef struct gp_edge {
    gpupool_job *predecessor; /* only until the follower is accepted */
    gpupool_job *follower;
    struct gp_edge *next; /* among the predecessor's followers */
    uint64_t sequence;    /* with `lane`: the batch to follow on the device */
    int lane;             /* -1 unless the link is kept on the device */
} gp_edge;

typedef enum gp_job_state {
    GP_JOB_OPEN,
    GP_JOB_CONCLUDED, /* the status is final; the callback may still be due */
    GP_JOB_ENDED
} gp_job_state;

enum {
    GP_CACHE_LINE = 64,
    GP_INLINE_EDGES = 3,
    GP_LABEL_SIZE = 48
};

/* Once a job is accepted, the scheduler's lock guards every field that is not atomic. */
struct gpupool_job {
    _Alignas(GP_CACHE_LINE) gp_sched *sched;
    atomic_int references;
    _Atomic(gp_job_state) state;

    /* Set by whoever prepares the job. */
    const gp_job_kind *kind;
    void *subject; /* what the kind needs to know */
    void *plan;    /* memory of the kind's, freed with the job unless the kind did so earlier */
    gpupool_result *result;
    uint64_t trial_key; /* if not 0, the cost of the job's route is being measured */
    size_t trial_bytes;
    gp_part *parts;
    void (*callback)(gpupool_job *job, gpupool_status status, void *user);
    void *user;
    gp_edge *edges;
    uint32_t edge_count;
    int home;      /* the worker that it counts against, and that runs a callback by default */
    bool one_task; /* `part` is all of it and runs at home, so it can follow on the device */
    bool linkable; /* once enqueued, only a fault can fail it, and it writes nothing on the host */
    bool urgent;
    bool collect;
    bool internal; /* the pool's own: outside the bound, the counters and drain's errors */

    bool started;
    bool enqueued;       /* a linkable job is on `lane`, as batch `sequence` */
    bool awaits_enqueue; /* a waiter wants to hear of that too */
    bool ripe;
    gpupool_status status;
    uint32_t blockers;     /* predecessors that keep it from beginning */
    uint32_t predecessors; /* predecessors that have not ended */
    uint32_t open_parts;
    uint32_t waiters;
    int lane;
    int worker;
    int function_code;
    uint64_t sequence;
    uint64_t id;
    uint64_t epoch; /* the id of the job, submitted by an application thread, that led to it */
    gp_edge *followers;
    gpupool_job *next; /* among the ripe, the collected or the spare jobs */
    int64_t submitted_ns;
    int64_t started_ns;
    int64_t ended_ns;
    int64_t work_begin_ns;
    int64_t work_end_ns;

    /* Not cleared when a job is reused. */
    gp_part part; /* its only part, or one of them; later it carries the callback */
    char label[GP_LABEL_SIZE];
    gp_edge inline_edges[GP_INLINE_EDGES];
    char message[GP_MESSAGE_SIZE];
};

/* Points a part at a worker, for a task whose arguments the caller then fills in. */
static inline void gp_part_aim(gp_part *part, int worker, gp_task_kind kind, gp_role role) {
    part->task.kind = kind;
    part->task.role = role;
    part->worker = worker;
    part->node = -1;
    part->pressing = false;
    part->sidelong = false;
}

/* A job passes from core to core, and fetching it ahead of time hides most of what that costs. */
static inline void gp_job_prefetch(const gpupool_job *job) {
    for (size_t at = 0; at <= offsetof(gpupool_job, label); at += GP_CACHE_LINE)
        __builtin_prefetch((const char *)job + at, 1);
}

/* Before the job is submitted. A null predecessor is fine. */
static inline void gp_job_follow(gpupool_job *job, gpupool_job *predecessor) {
    if (predecessor)
        job->edges[job->edge_count++] = (gp_edge){.predecessor = predecessor, .follower = job};
}

/* store.c: no lock is needed. */

/* A blank job with one reference and room for `edge_count` edges, or null with a message. */
gpupool_job *gp_job_create(gp_sched *sched, size_t edge_count);
void gp_job_unreference(gpupool_job *job);
/* Frees the spare jobs. The scheduler itself goes with the last job. */
void gp_job_store_close(gp_sched *sched);

/* admit.c */

/* Waits for room as the options say, and has the job accepted, after `gate` if there is
 * one. No lock may be held. On success the scheduler has taken over one reference to each. */
gpupool_status gp_job_submit(gpupool_job *job, gpupool_job *gate, const gpupool_options *options);

/* From inside a job: has an internal one accepted once no other is unfinished. Returns false, and
 * takes nothing over, if one is waiting already. */
bool gp_job_submit_when_idle(gpupool_job *job);

/* job.c: these need the lock, and gp_sched_settle before it is released. */

void gp_job_accept(gpupool_job *job);
/* The first failure counts. */
void gp_job_fail(gpupool_job *job, gpupool_status status, const char *message);
void gp_job_enqueued(gpupool_job *job, int lane, uint64_t sequence);
void gp_job_part_done(gp_part *part);
/* The `begin` of a job whose work is its one part. */
void gp_job_begin_part(gpupool_job *job);
/* The callback has returned. */
void gp_job_end(gpupool_job *job);
/* Concludes and ends every job that can be, without recursion. */
void gp_sched_settle(gp_sched *sched);

/* queue.c: these need the lock. */

/* Gives a part to its worker, or moves it there from where it was parked. */
void gp_part_enqueue(gp_part *part);
/* Keeps a part, and so its job, waiting on a list of the caller's. */
void gp_part_park(gp_part *part, gp_part_queue *queue);
void gp_part_unlink(gp_part *part);
void gp_job_enqueue_callback(gpupool_job *job);

#endif
