/* The waits that the pool's own is compared with, for one kernel at a time. */
#ifndef POOLBENCH_WAITS_H
#define POOLBENCH_WAITS_H

#include "gpu/fixture.h"

typedef enum wait_style {
    WAIT_POOL,    /* gpupool_launch */
    WAIT_POLL,    /* a job of the pool, and a loop over gpupool_job_test */
    WAIT_SPIN,    /* launch, then cudaStreamSynchronize */
    WAIT_SLEEP,   /* launch, then a blocking event */
    WAIT_HANDOFF, /* the same on another thread, through a bare condition variable */
    WAIT_THREAD   /* launch and spin on a thread that is started for the call */
} wait_style;

typedef struct waited_calls {
    fixture *fixture;
    uint64_t kernel_ns; /* 0 for an empty kernel */
    int calls;
    uint64_t *elapsed_ns; /* pinned, where the kernel writes how long it ran */
    wait_style style;     /* set by waited_variant */
} waited_calls;

/* A launch function for the kernel of a waited_calls. A host worker sleeps for as long instead. */
int launch_waited(const gpupool_context *context, void *argument);

/* Fails the fixture unless the kernel has run for its whole time since *elapsed_ns was zeroed. */
bool waited_kernel_ended(const waited_calls *calls);

/* Runs on worker 0. Its time is that of the median call, its CPU time the mean of a call, and its
 * first extra the share of a core that the process used. */
variant waited_variant(const char *name, wait_style style, waited_calls calls);

#endif
