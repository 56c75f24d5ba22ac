#ifndef GP_CLOCK_H
#define GP_CLOCK_H

#include <stdint.h>
#include <time.h>

#define GP_SECOND_NS INT64_C(1000000000)

static inline int64_t gp_now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * GP_SECOND_NS + now.tv_nsec;
}

#endif
