#ifndef POOLBENCH_SIZES_H
#define POOLBENCH_SIZES_H

#include "core/quantity.h"

/* Puts a sweep in rising order, with no size twice: a size is the key of its row. */
void sort_sizes(size_list *sizes);

#endif
