#include "input/array_file.h"

#include "input/sniff.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

static bool refuse(bench_run *run, const array_file *file, const char *problem) {
    return run_reject(run, "%s: %s", file->path, problem);
}

static size_t element_size(const array_file *file) {
    return type_size(file->header.type);
}

/* Reads from the head and then the stream. *got is short only at the end of the file. */
static bool read_bytes(bench_run *run, array_file *file, unsigned char *to, size_t wanted,
                       size_t *got) {
    const size_t held = file->head_size - file->head_used;
    *got = wanted < held ? wanted : held;
    memcpy(to, file->head + file->head_used, *got);
    file->head_used += *got;
    *got += fread(to + *got, 1, wanted - *got, file->stream);
    return !ferror(file->stream) || refuse(run, file, strerror(errno));
}

static bool read_npy_header(bench_run *run, array_file *file, int type) {
    npy_header *header = &file->header;
    if (!npy_parse_prefix(file->head, file->head_size, header))
        return refuse(run, file, header->problem);
    unsigned char *bytes = run_allocate(run, header->data_offset, 1);
    size_t size;
    if (!read_bytes(run, file, bytes, header->data_offset, &size))
        return false;
    if (!npy_parse(bytes, size, header))
        return refuse(run, file, header->problem);

    file->counted = true;
    if (header->opaque && type != GPUPOOL_BF16)
        return refuse(run, file,
                      "a dtype of 16-bit integers or blobs is not supported: convert it with "
                      "astype, or add --type bf16 if it holds the bits of bfloat16");
    if (type != NO_TYPE && type != (int)header->type)
        return run_reject(run, "%s: its header says %s, but --type says %s", file->path,
                          TYPE_NAMES[header->type], TYPE_NAMES[type]);
    return true;
}

static bool accept_raw(bench_run *run, array_file *file, int type) {
    const char *foreign = sniff_foreign_format(file->head, file->head_size, type != NO_TYPE);
    if (foreign)
        return refuse(run, file, foreign);
    if (type == NO_TYPE && file->head_size == 0)
        return refuse(run, file, "the file is empty, and so not a .npy file");
    if (type == NO_TYPE)
        return refuse(run, file, "not a .npy file; if it holds raw elements, give their --type");
    file->header = (npy_header){.type = (gpupool_type)type, .rank = 1};
    return true;
}

/* Judges a file once it is known to have `bytes` behind its header. */
static bool check_length(bench_run *run, array_file *file, uint64_t bytes) {
    npy_header *header = &file->header;
    if (!file->counted) {
        if (bytes % element_size(file) != 0)
            return run_reject(run,
                              "%s: truncated, or not %s: its size of %" PRIu64
                              " bytes is not a multiple of %zu",
                              file->path, TYPE_NAMES[header->type], bytes, element_size(file));
        header->count = bytes / element_size(file);
        header->shape[0] = header->count;
        file->counted = true;
    }
    const uint64_t needed = header->count * element_size(file);
    if (bytes < needed)
        return run_reject(run,
                          "%s: truncated: its shape needs %" PRIu64 " bytes of data, and %" PRIu64
                          " are there",
                          file->path, needed, bytes);
    file->has_trailer = bytes > needed;
    return true;
}

/* A file that cannot be mapped is left to be streamed. */
static bool map_if_regular(bench_run *run, array_file *file) {
    struct stat status;
    if (fstat(fileno(file->stream), &status) != 0 || !S_ISREG(status.st_mode) ||
        status.st_size < (off_t)file->head_size || status.st_size < (off_t)file->header.data_offset)
        return true;
    if (!check_length(run, file, (uint64_t)status.st_size - file->header.data_offset))
        return false;
    void *mapping =
        mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_SHARED, fileno(file->stream), 0);
    if (mapping != MAP_FAILED) {
        file->mapping = mapping;
        file->mapping_size = (size_t)status.st_size;
        file->elements = (const unsigned char *)mapping + file->header.data_offset;
    }
    return true;
}

bool array_open(bench_run *run, const char *path, int type, array_file *file) {
    const bool standard_input = strcmp(path, "-") == 0;
    file->path = standard_input ? "standard input" : path;
    file->stream = standard_input ? stdin : fopen(path, "rbe");
    if (!file->stream)
        return refuse(run, file, strerror(errno));
    const bool at_start = ftello(file->stream) == 0;
    file->head_size = fread(file->head, 1, sizeof file->head, file->stream);
    if (ferror(file->stream))
        return refuse(run, file, strerror(errno));

    const bool known = npy_has_magic(file->head, file->head_size) ? read_npy_header(run, file, type)
                                                                  : accept_raw(run, file, type);
    if (!known)
        return false;
    file->piece = run_allocate(run, ARRAY_PIECE_ELEMENTS, element_size(file));
    return !at_start || map_if_regular(run, file);
}

/* Reads up to `wanted` elements of a stream, and checks its length when it ends. */
static bool read_elements(bench_run *run, array_file *file, unsigned char *to, size_t wanted,
                          size_t *count) {
    const size_t size = element_size(file);
    size_t got;
    if (!read_bytes(run, file, to, wanted * size, &got))
        return false;
    *count = got / size;
    if (got < wanted * size)
        return check_length(run, file, file->position * size + got);
    if (file->counted && got > 0 && file->position + *count == file->header.count)
        file->has_trailer = file->head_used < file->head_size || fgetc(file->stream) != EOF;
    return true;
}

bool array_flatten(bench_run *run, array_file *file) {
    const npy_header *header = &file->header;
    int long_dimensions = 0;
    for (int i = 0; i < header->rank; i++)
        long_dimensions += header->shape[i] > 1;
    file->transposing = header->fortran_order && long_dimensions > 1 && header->count > 0;
    if (!file->transposing || file->elements)
        return true;

    size_t count;
    file->loaded = malloc(header->count * element_size(file));
    if (!file->loaded)
        return run_fail(run,
                        "%s: no memory to reorder an array in Fortran order; name a regular file "
                        "instead of a pipe",
                        file->path);
    file->elements = file->loaded;
    return read_elements(run, file, file->loaded, header->count, &count);
}

bool array_is_direct(const array_file *file) {
    return file->elements && !file->transposing && !file->header.swapped &&
           (uintptr_t)file->elements % element_size(file) == 0;
}

/* Fills the piece in C order, where the last index runs fastest, from a file where the first does.
 */
static void transpose(const array_file *file, size_t count) {
    const npy_header *header = &file->header;
    const size_t size = element_size(file);
    uint64_t strides[NPY_MAX_RANK] = {0};
    uint64_t indices[NPY_MAX_RANK] = {0};
    for (int axis = 0; axis < header->rank; axis++)
        strides[axis] = axis == 0 ? size : strides[axis - 1] * header->shape[axis - 1];
    uint64_t offset = 0;
    uint64_t rest = file->position;
    for (int axis = header->rank - 1; axis >= 0; axis--) {
        indices[axis] = rest % header->shape[axis];
        rest /= header->shape[axis];
        offset += indices[axis] * strides[axis];
    }

    for (size_t i = 0; i < count; i++) {
        memcpy(file->piece + i * size, file->elements + offset, size);
        for (int axis = header->rank - 1; axis >= 0; axis--) {
            offset += strides[axis];
            if (++indices[axis] < header->shape[axis])
                break;
            offset -= indices[axis] * strides[axis];
            indices[axis] = 0;
        }
    }
}

static void swap_bytes(void *elements, size_t count, size_t size) {
    uint16_t *narrow = elements;
    uint32_t *middle = elements;
    uint64_t *wide = elements;
    for (size_t i = 0; size == sizeof *narrow && i < count; i++)
        narrow[i] = __builtin_bswap16(narrow[i]);
    for (size_t i = 0; size == sizeof *middle && i < count; i++)
        middle[i] = __builtin_bswap32(middle[i]);
    for (size_t i = 0; size == sizeof *wide && i < count; i++)
        wide[i] = __builtin_bswap64(wide[i]);
}

bool array_next(bench_run *run, array_file *file, size_t capacity, const void **elements,
                size_t *count) {
    const size_t size = element_size(file);
    const uint64_t left = file->counted ? file->header.count - file->position : capacity;
    *count = left < capacity ? left : capacity;
    *elements = file->piece;
    if (!file->elements) {
        if (!read_elements(run, file, file->piece, *count, count))
            return false;
    } else if (array_is_direct(file)) {
        *elements = file->elements + file->position * size;
    } else if (file->transposing) {
        transpose(file, *count);
    } else {
        memcpy(file->piece, file->elements + file->position * size, *count * size);
    }
    if (file->header.swapped)
        swap_bytes(file->piece, *count, size);
    file->position += *count;
    return true;
}

void array_close(array_file *file) {
    if (file->mapping)
        munmap(file->mapping, file->mapping_size);
    if (file->stream && file->stream != stdin)
        fclose(file->stream);
    free(file->loaded);
}
