/* A writer for each format. They leave write errors in the stream, for whoever closes it. */
#ifndef POOLBENCH_WRITERS_H
#define POOLBENCH_WRITERS_H

#include "core/lifetime.h"

#include <stdio.h>

void write_text(FILE *out, bench_run *run);
void write_json(FILE *out, bench_run *run);

/* One rectangle for all tables. The sentences, which have no place in it, go to standard error. */
void write_csv(FILE *out, bench_run *run);

/* What was left out and the verdicts, as write_text ends. */
void write_sentences(FILE *out, bench_run *run);

/* Flushes and closes `out`, and fails the run if anything written to it was lost. */
bool close_output(bench_run *run, FILE *out, const char *name);

#endif
