/* Results that an earlier run saved with --json. */
#ifndef POOLBENCH_SAVED_H
#define POOLBENCH_SAVED_H

#include "core/document.h"

/* Appends the file's result to `results`, or each of those that a report holds. */
bool load_results(bench_run *run, const char *path, json_t *results);

/* Marks the run as not measured on hardware if any of `results` is. */
void inherit_hardware_mark(bench_run *run, const json_t *results);

/* Names a row by its values in `columns`, as "pinned, up, 4 KiB, thread node 0". */
const char *name_row(bench_run *run, const json_t *row, const json_t *columns);

/* A text that is equal for two rows only if their values in `columns` are. */
const char *identify_row(bench_run *run, const json_t *row, const json_t *columns);

#endif
