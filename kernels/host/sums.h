/* Sums of every kind on the CPU. */
#ifndef GP_HOST_SUMS_H
#define GP_HOST_SUMS_H

#include "variant.h"

enum {
    GP_FAST_TERMS = 16384
};

/* Both functions need the default floating-point mode. */

/* Adds the terms to `partial`. The type may be an integer. */
void gp_add_slice(const gp_variant *variant, gpupool_mode mode, gp_slice slice,
                  gp_partial *partial);

/* Sums up to GP_FAST_TERMS floating terms, rounding as it goes. False means that the sum is not
 * finite, or that squares may have underflowed, and only an exact sum can tell the result. */
bool gp_try_fast_sum(const gp_variant *variant, gp_slice slice, double *total);

#endif
