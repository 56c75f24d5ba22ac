/* Seeded ways to fill an array, each hard for a reduction in its own way. */
#ifndef TEST_PATTERNS_H
#define TEST_PATTERNS_H

#include "formats.h"

int pattern_count(gpupool_type type);
const char *pattern_name(gpupool_type type, int pattern);
/* One of the floating types' patterns, which must exist. */
int pattern_named(const char *name);

/* Arrays filled from one `seed` share a shape, such as their magnitudes along the way, and differ
 * in their elements if `operand` does. */
void pattern_fill(gpupool_type type, int pattern, void *data, size_t n, uint64_t seed, int operand);

#endif
