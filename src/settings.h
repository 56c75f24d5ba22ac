/* The GPUPOOL_* variables. */
#ifndef GP_SETTINGS_H
#define GP_SETTINGS_H

#include <gpupool.h>

/* Fills each zero field that has a variable from the environment, and checks the placement fields
 * whichever way they came. Strings may point into the environment afterwards. */
gpupool_status gp_settings_apply(gpupool_config *config);

#endif
