/* What the libFuzzer targets share. */
#ifndef FUZZ_H
#define FUZZ_H

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A broken promise counts as a crash. */
static inline void require(bool promise) {
    if (!promise)
        abort();
}

/* The input as a string in a block of just its size, so that reading on is caught. */
static inline char *fuzz_string(const uint8_t *data, size_t size) {
    char *text = strndup((const char *)data, size);
    require(text != NULL);
    return text;
}

#endif
