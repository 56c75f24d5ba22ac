/* Peers' libraries are loaded when their row runs, so that poolbench starts fast, works without
 * them, and has none of their threads running beside other rows. */
#ifndef POOLBENCH_LIBRARY_H
#define POOLBENCH_LIBRARY_H

#include <stdbool.h>

typedef struct library_symbol {
    const char *name;
    void *function; /* points to the function pointer that receives it */
} library_symbol;

/* Loads the file that the environment's `variable` names, or else the first of `files` that has
 * all the symbols. Both lists end with null. The library stays loaded. */
bool library_load(const char *variable, const char *const *files, const library_symbol *symbols);

#endif
