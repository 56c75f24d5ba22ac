/* The total length of a union of intervals that arrive roughly in order. */
#ifndef GP_BUSY_H
#define GP_BUSY_H

#include <stdint.h>

enum {
    GP_BUSY_MEMORY = 256
};

typedef struct gp_interval {
    int64_t begin_ns;
    int64_t end_ns;
} gp_interval;

/* All zero is an empty one. */
typedef struct gp_busy {
    int64_t total_ns;
    int64_t horizon_ns; /* the end of the latest forgotten interval; nothing earlier can be added */
    uint64_t first;     /* recent[first..last), modulo its length, is sorted and disjoint */
    uint64_t last;
    gp_interval recent[GP_BUSY_MEMORY];
} gp_busy;

void gp_busy_add(gp_busy *busy, int64_t begin_ns, int64_t end_ns);

#endif
