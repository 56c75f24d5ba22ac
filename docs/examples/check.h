/* The examples stop at the first failure. Exiting with jobs in flight is safe. */
#ifndef EXAMPLE_CHECK_H
#define EXAMPLE_CHECK_H

#include <gpupool.h>
#include <stdio.h>
#include <stdlib.h>

static inline void require(bool condition, const char *complaint) {
    if (!condition) {
        fprintf(stderr, "%s\n", complaint);
        exit(EXIT_FAILURE);
    }
}

static inline void check(gpupool_status status) {
    require(status == GPUPOOL_OK, gpupool_last_error());
}

#endif
