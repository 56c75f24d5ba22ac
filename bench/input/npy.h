/* The header of NumPy's .npy format, versions 1 to 3. Nothing here reads a file or allocates. */
#ifndef POOLBENCH_NPY_H
#define POOLBENCH_NPY_H

#include <gpupool.h>

enum {
    NPY_MAX_RANK = 64,
    NPY_MAX_HEADER_BYTES = 1 << 20,
    NPY_PROBLEM_SIZE = 256
};

/* Indexed by gpupool_type; ends with null. */
extern const char *const TYPE_NAMES[];

size_t type_size(gpupool_type type);

typedef struct npy_header {
    size_t data_offset;
    gpupool_type type;
    bool opaque;  /* two-byte integers or blobs, which is how NumPy saves bf16 */
    bool swapped; /* not in this machine's byte order */
    bool fortran_order;
    int rank;
    uint64_t shape[NPY_MAX_RANK];
    uint64_t count; /* of elements, whose bytes and data_offset together fit an int64_t */
    char problem[NPY_PROBLEM_SIZE]; /* why a function below returned false */
} npy_header;

/* Whether a file that starts so is, or was before it was cut short, a .npy file. */
bool npy_has_magic(const unsigned char *bytes, size_t size);

/* Sets data_offset from the first 12 bytes of the file, or all of a shorter one. */
bool npy_parse_prefix(const unsigned char *bytes, size_t size, npy_header *header);

/* Sets everything from the first data_offset bytes of the file, or all of a shorter one. */
bool npy_parse(const unsigned char *bytes, size_t size, npy_header *header);

#endif
