/* The GPUPOOL_* variables. */
#ifndef GP_SETTINGS_H
#define GP_SETTINGS_H

#include <gpupool.h>

/* Fills each zero field that has a variable from the environment, and checks the placement fields
 * whichever way they came. Strings may point into the environment afterwards. */
gpupool_status gp_settings_apply(gpupool_config *config);

/* The same from any source of variables. `lookup` returns null for one that is not set. */
gpupool_status gp_settings_apply_from(const char *(*lookup)(const char *name, void *source),
                                      void *source, gpupool_config *config);

/* The word that a variable uses for a valid policy other than the default. */
const char *gp_thread_policy_name(gpupool_thread_policy policy);
const char *gp_memory_policy_name(gpupool_memory_policy policy);

#endif
