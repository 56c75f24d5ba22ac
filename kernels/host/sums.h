/* Sums of every kind on the CPU. */
#ifndef GP_HOST_SUMS_H
#define GP_HOST_SUMS_H

#include "variant.h"

/* Adds the terms to `partial`, in the default floating-point mode. The type may be an integer. */
void gp_add_span(const gp_variant *variant, gpupool_mode mode, gp_span span, gp_partial *partial);

#endif
