/* The parts of poolbench fleet. Each result is read once and reduced to what is compared, so that
 * thousands need not fit in memory together. */
#ifndef POOLBENCH_FLEET_H
#define POOLBENCH_FLEET_H

#include "core/bench.h"
#include "report/saved.h"

/* One result of one host. */
typedef struct fleet_member {
    const char *host;
    const char *file;
    const char *command;
    const json_t *gpus; /* as from result_gpus */
} fleet_member;

/* What one member says of one thing. */
typedef struct observation {
    const fleet_member *member;
    double value;
    double noise;     /* as a share of the value; 0 if unknown */
    const char *text; /* in place of the value, for what is no number */
} observation;

/* One thing that members are compared in. */
typedef struct topic {
    const char *name; /* as a sentence has it */
    const char *gpu;  /* the number of the one GPU that it is about, or null */
    quantity_unit unit;
    column_role role;
    observation *observations;
    size_t count;
} topic;

/* Topics by a key, in the order in which they came. Zero is an empty one. */
typedef struct topic_index {
    json_t *positions;
    topic *topics;
    size_t count;
} topic_index;

/* The topic under `key`, which has no name if it is new. It moves when the next one is added. */
topic *topic_for(bench_run *run, topic_index *index, const char *key);
void topic_observe(bench_run *run, topic *subject, observation seen);
series topic_values(bench_run *run, const topic *subject);

typedef struct fleet {
    bench_run *run;
    double threshold; /* a share of the median */
    topic_index figures;
    topic_index inventory;
    topic_index findings;
    json_t *gpu_lists;      /* keeps each member's GPUs after its result is freed */
    json_t *result_counts;  /* by command */
    json_t *reported;       /* the outliers so far, as keys */
    json_t *outlying_hosts; /* as keys */
    result_table *outliers;
    size_t compared; /* the topics that several members have */
} fleet;

/* Adds an outlier, unless another result of that host has said the same. `gpu` may be null. */
void add_outlier(fleet *self, const fleet_member *member, const char *kind, const char *gpu,
                 const char *what);

void gather_speeds(fleet *self, const fleet_member *member, const json_t *result);
void judge_speeds(fleet *self);

void gather_inventory(fleet *self, const fleet_member *member, const json_t *result);
void judge_inventory(fleet *self);

#endif
