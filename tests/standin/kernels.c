/* The library's device kernels, served by its host kernels. They hold the caller to every rule in
 * device.h, and read their lists as late as a GPU might. */
#include "device.h"
#include "host.h"
#include "internal.h"

#include <string.h>

/* The arguments of any of the three kernels. */
typedef struct arguments {
    gp_formula formula;
    gp_device_reduction reduction;
    void *scratch;
    gp_outcome *outcomes;
    const void *list;
    size_t count;
    size_t longest;
} arguments;

/* Faults the running kernel's device unless `rule` holds, and returns it. */
static bool require(bool rule, cudaError_t error, const char *breach) {
    if (rule)
        return true;
    model_lock();
    model_misuse(breach);
    model_fault(model_self.stream->device, error);
    model_unlock();
    return false;
}

static void *aligned_memory(const void *pointer, size_t bytes, size_t alignment) {
    if (!require((uintptr_t)pointer % alignment == 0, cudaErrorMisalignedAddress,
                 "a kernel was given a misaligned pointer"))
        return NULL;
    return standin_memory(pointer, bytes);
}

static void *pinned_memory(const void *pointer, size_t bytes) {
    void *contents = aligned_memory(pointer, bytes, 8);
    if (contents && !require(contents == pointer, cudaErrorIllegalAddress,
                             "a kernel's list or outcome is not in pinned memory"))
        return NULL;
    return contents;
}

/* Returns the bytes read. */
static size_t reduce(gp_formula formula, const gp_device_reduction *reduction,
                     gp_outcome *outcome) {
    if (!require(reduction->n > 0, cudaErrorAssert, "a reduction has no elements"))
        return 0;
    const size_t element = gp_type_size(formula.type);
    if (!require(element > 0, cudaErrorAssert, "a reduction has an unknown element type"))
        return 0;
    const size_t bytes = reduction->n * element;
    const bool dot = formula.op == GPUPOOL_DOT;
    const void *x = aligned_memory(reduction->x, bytes, element);
    const void *y = dot ? aligned_memory(reduction->y, bytes, element) : NULL;
    if (!x || (dot && !y))
        return 0;
    gp_partial partial;
    gp_host_reduce(formula, x, y, reduction->n, &partial);
    if (reduction->partial) {
        gp_partial *kept = aligned_memory(reduction->partial, sizeof partial, 8);
        if (kept)
            *kept = partial;
    } else if (require(outcome != NULL, cudaErrorIllegalAddress, "a reduction has no outcome")) {
        const gp_outcome rounded = gp_partial_round(formula, &partial);
        const bool index = formula.op == GPUPOOL_ARGMIN || formula.op == GPUPOOL_ARGMAX;
        *outcome = rounded;
        if (reduction->result && rounded.status == GPUPOOL_OK &&
            aligned_memory(reduction->result, 8, 8))
            model_move(reduction->result, index ? &rounded.index : &rounded.bits, 8, true);
    }
    return dot ? 2 * bytes : bytes;
}

/* Marks the scratch memory as used, until the kernel zeroes the word that this returns. */
static volatile uint64_t *take_scratch(const arguments *given) {
    volatile uint64_t *scratch = aligned_memory(given->scratch, GP_DEVICE_SCRATCH_BYTES, 16);
    const size_t last = GP_DEVICE_SCRATCH_BYTES / sizeof *scratch - 1;
    if (!scratch || !require(scratch[0] == 0 && scratch[last] == 0, cudaErrorAssert,
                             "scratch memory is not zeroed, or another stream is using it"))
        return NULL;
    scratch[0] = 1;
    return scratch;
}

static size_t run_reduce(void *argument) {
    const arguments *given = argument;
    gp_outcome *outcome = given->outcomes ? pinned_memory(given->outcomes, sizeof *outcome) : NULL;
    volatile uint64_t *scratch = take_scratch(given);
    if (!scratch)
        return 0;
    const size_t bytes = reduce(given->formula, &given->reduction, outcome);
    scratch[0] = 0;
    return bytes;
}

static bool fits_launch(const arguments *given, const gp_device_reduction *list, size_t index) {
    const size_t element = gp_type_size(given->formula.type);
    const size_t bytes = list[index].n * element;
    if (list[0].n * element <= GP_DEVICE_ONE_BLOCK_BYTES)
        return bytes <= GP_DEVICE_ONE_BLOCK_BYTES;
    return bytes > GP_DEVICE_ONE_BLOCK_BYTES && bytes <= GP_DEVICE_FUSED_BYTES &&
           index < GP_DEVICE_SCRATCH_AREAS;
}

static size_t run_reduce_many(void *argument) {
    const arguments *given = argument;
    const gp_device_reduction *list = pinned_memory(given->list, given->count * sizeof *list);
    gp_outcome *outcomes = pinned_memory(given->outcomes, given->count * sizeof *outcomes);
    volatile uint64_t *scratch = list && outcomes ? take_scratch(given) : NULL;
    if (!scratch)
        return 0;
    size_t bytes = 0;
    /* Backwards, since blocks run in no order. */
    for (size_t i = given->count; i-- > 0;) {
        if (require(fits_launch(given, list, i), cudaErrorAssert,
                    "a fused reduction does not fit its launch"))
            bytes += reduce(given->formula, &list[i], &outcomes[i]);
    }
    scratch[0] = 0;
    return bytes;
}

static size_t run_copy_many(void *argument) {
    const arguments *given = argument;
    const gp_device_copy *list = pinned_memory(given->list, given->count * sizeof *list);
    size_t bytes = 0;
    for (size_t i = given->count; list && i-- > 0;) {
        const gp_device_copy copy = list[i];
        if (copy.bytes > 0 &&
            require(copy.bytes <= given->longest, cudaErrorAssert, "a fused copy is too long") &&
            standin_memory(copy.to, copy.bytes) && standin_memory(copy.from, copy.bytes))
            model_move(copy.to, copy.from, copy.bytes, true);
        bytes += copy.bytes;
    }
    return bytes;
}

static int launch(const char *name, size_t (*run)(void *), arguments given, void *stream) {
    const model_work work = {.run = run, .engine = ENGINE_COMPUTE};
    void *space = NULL;
    const cudaError_t error = model_launch(name, stream, work, sizeof given, &space);
    if (!error)
        memcpy(space, &given, sizeof given);
    return (int)model_leave(error);
}

int gp_device_load(gp_device_module kernels) {
    (void)kernels;
    cudaError_t error = model_enter(__func__, CALL_CONTEXT);
    if (!error && model_current_device()->card.state == STANDIN_CARD_TOO_OLD)
        error = cudaErrorNoKernelImageForDevice;
    return (int)model_leave(error);
}

int gp_device_reduce(gp_formula formula, const gp_device_reduction *reduction, bool over_link,
                     int multiprocessors, void *scratch, gp_outcome *outcome, void *stream) {
    (void)over_link;
    if (multiprocessors < 1)
        return cudaErrorInvalidValue;
    const arguments given = {
        .formula = formula, .reduction = *reduction, .scratch = scratch, .outcomes = outcome};
    return launch(__func__, run_reduce, given, stream);
}

int gp_device_reduce_many(gp_formula formula, const gp_device_reduction *reductions, size_t count,
                          int multiprocessors, void *scratch, gp_outcome *outcomes, void *stream) {
    if (multiprocessors < 1)
        return cudaErrorInvalidValue;
    const arguments given = {.formula = formula,
                             .scratch = scratch,
                             .outcomes = outcomes,
                             .list = reductions,
                             .count = count};
    return launch(__func__, run_reduce_many, given, stream);
}

int gp_device_copy_many(const gp_device_copy *copies, size_t count, size_t longest, void *stream) {
    const arguments given = {.list = copies, .count = count, .longest = longest};
    return launch(__func__, run_copy_many, given, stream);
}
