/* An array in a .npy or raw file, read in pieces that are aligned and in this machine's byte order.
 * A regular file is mapped and anything else is streamed, so neither has to fit in memory. */
#ifndef POOLBENCH_ARRAY_FILE_H
#define POOLBENCH_ARRAY_FILE_H

#include "core/run.h"
#include "input/npy.h"

#include <stdio.h>

enum {
    ARRAY_HEAD_BYTES = 4096,
    ARRAY_PIECE_ELEMENTS = 1 << 21,
    NO_TYPE = -1
};

typedef struct array_file {
    const char *path;
    npy_header header; /* of a raw file too, whose count is known only if `counted` */
    bool counted;
    bool transposing;
    bool has_trailer;  /* more bytes follow the array; of a stream, known after its last piece */
    uint64_t position; /* elements given so far */

    FILE *stream;
    unsigned char head[ARRAY_HEAD_BYTES]; /* read from the stream to tell what it is */
    size_t head_size;
    size_t head_used;
    void *mapping;
    size_t mapping_size;
    void *loaded;                  /* all of a stream that must be transposed */
    const unsigned char *elements; /* in `mapping` or `loaded`; null while streaming */
    unsigned char *piece;
} array_file;

/* Opens `path`, or standard input for "-", into a zeroed `file`, which is to be closed whatever the
 * outcome. `type` is the gpupool_type that the user named, or NO_TYPE. */
bool array_open(bench_run *run, const char *path, int type, array_file *file);

/* Makes the pieces follow NumPy's flattened order rather than the file's. */
bool array_flatten(bench_run *run, array_file *file);

/* Whether the elements can be used where they lie, so that a piece may have any length. */
bool array_is_direct(const array_file *file);

/* Gives the next `capacity` elements, or all that are left; they last until the next call. The
 * capacity is at most ARRAY_PIECE_ELEMENTS unless the file is direct. */
bool array_next(bench_run *run, array_file *file, size_t capacity, const void **elements,
                size_t *count);

void array_close(array_file *file);

#endif
