#ifndef POOLBENCH_TREE_H
#define POOLBENCH_TREE_H

#include "machine/survey.h"

/* Adds the machine to the result as lines of text, with each GPU under the smallest part that it is
 * near. `plans` has an entry for each GPU. */
void draw_tree(bench_run *run, const survey *machine, const gpupool_worker_info *plans);

#endif
