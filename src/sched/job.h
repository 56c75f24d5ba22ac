/* Jobs, as the folders above the scheduler see them.
 *
 * A job is accepted, begins once its predecessors let it, has its work items done by workers,
 * finishes when no work and no predecessor is left, and ends after its callback. Failure and
 * cancellation only set the status and withdraw queued work, so every job ends in the same way. */
#ifndef GP_JOB_H
#define GP_JOB_H

#include "sched/sched.h"

/* A work item: a task, and the worker that is to do it. */
typedef struct gp_work {
    gp_task task;
    int worker;     /* or GP_ANY_HOST */
    int node;       /* for GP_ANY_HOST: the NUMA node to prefer, or -1 */
    bool feeds_gpu; /* a GPU waits for it, so on the host it goes ahead of normal work */
} gp_work;

/* What a kind of job does at each stage. These run under the job's lock, and any may be null. */
typedef struct gp_job_type {
    /* The job is free to start, and has not failed. Without this function, its only work item
     * starts. */
    void (*begin)(gpupool_job *job, void *state);
    /* A work item has ended, or has been withdrawn or resumed. It kept its worker busy for
     * `busy_ns`. */
    void (*work_ended)(gpupool_job *job, void *state, size_t index, int64_t busy_ns);
    /* The job has failed, and its suspended work should be resumed as soon as possible. */
    void (*abandon)(gpupool_job *job, void *state);
    /* The job has no work and no predecessor left, whether it has failed or not. If this starts
     * more work, it is called again. */
    void (*finish)(gpupool_job *job, void *state);
    /* Takes the place of free, for a state that owns more memory. It may run without the lock. */
    void (*free_state)(void *state);
} gp_job_type;

enum {
    GP_JOB_STATE_BYTES = 64
};

typedef struct gp_job_spec {
    const gp_job_type *type; /* may be null */
    /* If state_size is not 0, the state is copied into the job. Otherwise it is null or memory from
     * malloc, which the scheduler frees, with the type's free_state if it has one, even if the
     * submit fails. */
    void *state;
    size_t state_size;
    const gp_work *work; /* the job's only work, if it has just one item */
    /* Without `work`: how many items can be under way at once, and the worker, or GP_ANY_HOST,
     * whose load the job adds to. */
    size_t work_count;
    int home;
    bool sequential; /* each of its items starts only when the one before has ended */
    /* True if only a fault can fail the job once it is enqueued on a GPU, and no host thread has to
     * write a result for it. Its followers can then be enqueued before it has ended. */
    bool linkable;
    /* True for the pool's own jobs. They count neither toward queue_depth nor in the counters, they
     * run even if a predecessor has failed, and their errors are not reported. */
    bool internal;
} gp_job_spec;

/* What the caller asks of the scheduler, whatever the job does. */
typedef struct gp_request {
    gpupool_options options; /* already checked */
    gpupool_job **handle;    /* may be null */
    bool blocking;           /* wait for the job, and return its status */
} gp_request;

gpupool_status gp_job_submit(gp_sched *sched, const gp_job_spec *spec, const gp_request *request);

/* Runs an internal job once the pool is idle. It does nothing if another is waiting already. */
void gp_job_submit_when_idle(gp_sched *sched, const gp_job_spec *spec);

bool gp_job_belongs_to(const gpupool_job *job, const gp_sched *sched);
int gp_job_home(const gpupool_job *job);

/* ---- For the functions of a gp_job_type ---- */

gpupool_status gp_job_status(const gpupool_job *job);
/* Fails the job with this thread's message. The first failure counts. */
void gp_job_fail(gpupool_job *job, gpupool_status status);

/* The job may read and write a work item while that is not under way. */
gp_work *gp_job_work(gpupool_job *job, size_t index);
void gp_job_start_work(gpupool_job *job, size_t index);

/* Keeps the job from finishing until a matching gp_job_resume. */
void gp_job_suspend(gpupool_job *job);
/* Calls work_ended for `index` once this thread has released every lock. It needs no lock itself,
 * so the functions of another job may call it. */
void gp_job_resume(gpupool_job *job, size_t index);

#endif
