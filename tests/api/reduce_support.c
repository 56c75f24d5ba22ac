#include "reduce_support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    POISON_ELEMENTS = 64
};

/* A long array is grown where it lies, by doubling. */
static operand place(gpupool *pool, const sample *data, const void *elements, site where) {
    if (!elements)
        return (operand){0};
    const size_t size = format_of(data->formula.type)->bytes;
    const size_t before = where.offset * size;
    const size_t after = POISON_ELEMENTS * size;
    const size_t total = data->bytes * data->repeats;
    char *const image = malloc(before + data->bytes + after);
    if (!image)
        test_fail("no memory for %s", data->name);
    sample_poison(data->formula, image, where.offset);
    memcpy(image + before, elements, data->bytes);
    sample_poison(data->formula, image + before + data->bytes, POISON_ELEMENTS);

    char *const allocation = test_alloc(pool, where.kind, where.worker, before + total + after);
    char *const start = allocation + before;
    test_copy(allocation, image, before + data->bytes + after);
    for (size_t done = data->bytes; done < total; done *= 2)
        test_copy(start + done, start, done < total - done ? done : total - done);
    if (data->repeats > 1)
        test_copy(start + total, image + before + data->bytes, after);
    free(image);
    return (operand){where, allocation, start};
}

staged stage(gpupool *pool, const sample *data, site x, site y) {
    return (staged){pool, data, place(pool, data, data->x, x), place(pool, data, data->y, y)};
}

staged stage_on_device(gpupool *pool, const sample *data, size_t x_offset, size_t y_offset) {
    return stage(pool, data, (site){TEST_DEVICE, 0, x_offset}, (site){TEST_DEVICE, 0, y_offset});
}

void unstage(staged *arrays) {
    test_free(arrays->pool, arrays->x.where.kind, arrays->x.allocation);
    if (arrays->y.allocation)
        test_free(arrays->pool, arrays->y.where.kind, arrays->y.allocation);
}

gpupool_reduction reduction_of(const staged *arrays) {
    return *GPUPOOL_REDUCTION(.op = arrays->data->formula.op, .type = arrays->data->formula.type,
                              .x = arrays->x.data, .y = arrays->y.data, .n = arrays->data->n);
}

void check_outcome(const sample *data, gpupool_mode mode, gpupool_status status,
                   const gpupool_result *result, const char *how) {
    const bool integer = is_integer(data->formula.type);
    const answer actual = {status, integer ? (uint64_t)result->integer : bits_of(result->value),
                           result->index};
    const char *const mismatch = mode == GPUPOOL_FAST
                                     ? sample_fast_mismatch(data, actual, test_on(ON_REAL_GPU))
                                     : sample_mismatch(data, actual);
    if (mismatch)
        test_fail("%s, %s: %s %s", mode == GPUPOOL_FAST ? "fast" : "exact", how, mismatch,
                  status ? gpupool_last_error() : "");
    if (status == GPUPOOL_OK && integer)
        assert_int_equal(bits_of(result->value), bits_of((double)result->integer));
    if (status == GPUPOOL_OK && !integer)
        assert_int_equal(result->integer, 0);
}

gpupool_result check_reduction(const staged *arrays, const gpupool_reduction *reduction,
                               const char *how) {
    gpupool_result result;
    memset(&result, 0x55, sizeof result);
    const gpupool_status status = gpupool_reduce(arrays->pool, reduction, &result);
    check_outcome(arrays->data, reduction->mode, status, &result, how);
    return result;
}

void check_on_device(gpupool *pool, const sample *data, size_t x_offset, size_t y_offset) {
    char how[64];
    snprintf(how, sizeof how, "at offsets %zu and %zu", x_offset, y_offset);
    staged arrays = stage_on_device(pool, data, x_offset, y_offset);
    gpupool_reduction reduction = reduction_of(&arrays);
    check_reduction(&arrays, &reduction, how);
    reduction.mode = GPUPOOL_FAST;
    check_reduction(&arrays, &reduction, how);
    unstage(&arrays);
}

bool takes_turn(uint64_t turn) {
    return test_on(ON_REAL_GPU) || (draw(&turn) + (uint64_t)test_device_count()) % 24 == 0;
}

size_t elements_in(recipe what, size_t bytes) {
    return bytes / format_of(what.type)->bytes;
}
