#include "observe/sized.h"

#include "observe/error.h"

#include <string.h>

/* No struct will grow this far, so a larger size is one that was never set. */
enum {
    LARGEST_STRUCT = 4096
};

static gpupool_status read_size(const char *name, const void *theirs, size_t *size) {
    if (!theirs)
        return gp_fail(GPUPOOL_ERROR_INVALID, "%s is null", name);
    memcpy(size, theirs, sizeof *size);
    if (*size < sizeof *size || *size > LARGEST_STRUCT || *size % sizeof(int) != 0)
        return gp_fail(GPUPOOL_ERROR_INVALID,
                       "%s.size is %zu: set it to the struct's size, or use the struct's macro",
                       name, *size);
    return GPUPOOL_OK;
}

gpupool_status gp_sized_read(const char *name, const void *theirs, void *ours, size_t our_size) {
    size_t size = 0;
    const gpupool_status status = read_size(name, theirs, &size);
    if (status != GPUPOOL_OK)
        return status;
    for (size_t at = our_size; at < size; at++)
        if (((const unsigned char *)theirs)[at] != 0)
            return gp_fail(GPUPOOL_ERROR_INVALID,
                           "%s sets a field at byte %zu, which this version of gpupool lacks", name,
                           at);
    if (size < our_size)
        memset(ours, 0, our_size);
    memcpy(ours, theirs, size < our_size ? size : our_size);
    return GPUPOOL_OK;
}

gpupool_status gp_sized_read_reserved(const char *name, const void *theirs, void *ours,
                                      size_t our_size, void *reserved, size_t reserved_size) {
    const gpupool_status status = gp_sized_read(name, theirs, ours, our_size);
    for (size_t at = 0; status == GPUPOOL_OK && at < reserved_size; at++)
        if (((const unsigned char *)reserved)[at] != 0)
            return gp_fail(GPUPOOL_ERROR_INVALID, "%s.reserved is not zero", name);
    return status;
}

gpupool_status gp_sized_write(const char *name, void *theirs, const void *ours, size_t our_size) {
    size_t size = 0;
    const gpupool_status status = read_size(name, theirs, &size);
    if (status != GPUPOOL_OK)
        return status;
    memset(theirs, 0, size);
    memcpy(theirs, ours, size < our_size ? size : our_size);
    memcpy(theirs, &size, sizeof size);
    return GPUPOOL_OK;
}
