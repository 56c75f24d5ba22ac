/* Which route is quickest for host data on this machine, learnt from the jobs themselves. */
#ifndef GP_COST_H
#define GP_COST_H

#include "partial.h"

#include <pthread.h>

enum {
    GP_COST_CELLS = 512,
    GP_COST_ROUTES = GPUPOOL_ROUTE_GPU + 1,
    GP_COST_SAMPLES = 5
};

/* One route's latest times, in 65,536ths of a nanosecond a byte. */
typedef struct gp_cost_history {
    uint32_t samples[GP_COST_SAMPLES];
    uint32_t count;
    uint32_t least;
    uint64_t neglect; /* the sum of the other routes' samples since this one's last */
} gp_cost_history;

/* Work of one formula, kind of memory and half-octave of size. */
typedef struct gp_cost_cell {
    uint64_t key;
    gpupool_route on_trial;
    unsigned trial_calls; /* still to be made on that route */
    gp_cost_history routes[GP_COST_ROUTES];
} gp_cost_cell;

/* All zero, with the lock initialised, is an empty one. The lock is the last that a thread takes.
 */
typedef struct gp_costs {
    pthread_mutex_t lock;
    gp_cost_cell cells[GP_COST_CELLS];
} gp_costs;

typedef struct gp_workload {
    gp_formula formula;
    size_t bytes;
    bool pinned;
    bool caller_free; /* the calling thread could do it */
    bool alone;       /* nothing else is running, so its time will mean something */
    int host_workers;
    int gpu_workers;
} gp_workload;

/* A run that is to be timed; a key of 0 means none. */
typedef struct gp_trial {
    uint64_t key;
    size_t bytes;
} gp_trial;

gpupool_route gp_costs_choose(gp_costs *costs, const gp_workload *workload, gp_trial *trial);
void gp_costs_record(gp_costs *costs, gp_trial trial, int64_t elapsed_ns);

#endif
