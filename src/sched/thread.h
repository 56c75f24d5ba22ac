/* The pool's threads, and what each is doing. */
#ifndef GP_THREAD_H
#define GP_THREAD_H

#include "sched/job.h"

#include <pthread.h>

typedef struct gp_thread_state {
    gp_sched *sched; /* whose worker or watcher this is; null on any other thread */
    uint64_t epoch;  /* of the job whose callback or function is running, or 0 */
    bool in_hook;
} gp_thread_state;

extern _Thread_local gp_thread_state gp_this_thread;

/* Starts a thread that takes none of the application's signals. */
gpupool_status gp_thread_start(void *(*main)(void *argument), void *argument, pthread_t *thread);

/* A new thread's first call: it gets a name and the default floating-point mode. */
__attribute__((format(printf, 2, 3))) void gp_thread_begin(gp_sched *sched, const char *format,
                                                           ...);

/* Runs `function` on a thread of its own, so that what it does to the current device, the last
 * CUDA error or the affinity touches no one else. */
gpupool_status gp_thread_run_aside(gpupool_status (*function)(void *argument), void *argument);

/* Fails on a pool thread. `call` names the blocking function. */
gpupool_status gp_thread_may_block(const char *call);

#endif
