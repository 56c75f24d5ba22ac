#include "experiments/sizes.h"

#include <stdlib.h>

static int compare_sizes(const void *left, const void *right) {
    const uint64_t a = *(const uint64_t *)left;
    const uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

void sort_sizes(size_list *sizes) {
    qsort(sizes->values, sizes->count, sizeof sizes->values[0], compare_sizes);
    size_t kept = 0;
    for (size_t index = 0; index < sizes->count; index++)
        if (kept == 0 || sizes->values[index] != sizes->values[kept - 1])
            sizes->values[kept++] = sizes->values[index];
    sizes->count = kept;
}
