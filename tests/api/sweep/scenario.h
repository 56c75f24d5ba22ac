/* A round of every kind of job, which accepts any failure but no wrong outcome. */
#ifndef SWEEP_SCENARIO_H
#define SWEEP_SCENARIO_H

#include "../common.h"

/* Needs two workers; `stream` is null or the application's. Checks that each accepted job ends
 * once, with the right bytes or with a message, and returns the first failure's message, or null.
 * It allocates nothing itself. */
const char *run_scenario(gpupool *pool, void *stream);

#endif
