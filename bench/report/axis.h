/* A numeric axis with round ticks. */
#ifndef POOLBENCH_AXIS_H
#define POOLBENCH_AXIS_H

#include "core/run.h"

enum {
    AXIS_MOST_TICKS = 12
};

typedef struct axis {
    quantity_unit unit;
    bool logarithmic;
    double low;
    double high;
    double from; /* where on the drawing `low` and `high` lie */
    double to;
    double ticks[AXIS_MOST_TICKS];
    size_t tick_count;
} axis;

/* Reaches from zero, or from below it, to round numbers. */
axis axis_linear(double low, double high, quantity_unit unit, double from, double to);

/* Logarithmic if `high` is at least `span` times a positive `low`, and else linear. */
axis axis_fitting(double low, double high, double span, quantity_unit unit, double from, double to);

/* Always between `from` and `to`, whatever the value. */
double axis_position(const axis *scale, double value);

const char *axis_tick_text(bench_run *run, const axis *scale, size_t tick);

#endif
