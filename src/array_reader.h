/* What reading one array, a list of arrays and arrays with keys share. */
#ifndef GP_ARRAY_READER_H
#define GP_ARRAY_READER_H

#include "array_request.h"

typedef struct reader {
    const gpupool_array_reduction *given;
    const gp_memory_checker *checker;
    gp_array_job_plan *plan;
    gp_array_work *work;
    gp_extent outputs[GPUPOOL_MAX_OUTPUTS];
    int located_outputs;
    size_t pair_size; /* of the member that was read last */
    gp_axes *layouts;
    size_t layout_capacity;
} reader;

/* What messages call the operands. */
typedef struct operand_names {
    const char *of[2];
} operand_names;

static const operand_names plain_names = {{"x", "y"}};

static inline bool is_scalar(const reader *self) {
    return self->checker && self->checker->is_scalar;
}

/* Without a y, the kernels are given x twice. */
static inline int second_operand(const reader *self) {
    return self->given->y ? GP_Y : GP_X;
}

static inline bool needs_order(const reader *self) {
    return self->given->offsets || (self->work->statistics.needs & GP_NEEDS_WINNERS);
}

static inline gpupool_status add_array(const reader *self, uint32_t member, const gp_place *places,
                                       size_t bytes) {
    const gp_memory_checker *const checker = self->checker;
    return checker && checker->add_array ? checker->add_array(checker->user, member, places, bytes)
                                         : GPUPOOL_OK;
}

/* ---- array_reader.c ---- */

/* Locates `bytes` that start `before` bytes before `data`. They may not overlap any output that has
 * been located already. */
gpupool_status gp_reader_check_range(const reader *self, const char *name, const void *data,
                                     size_t alignment, size_t before, size_t bytes,
                                     gp_place *place);
gpupool_status gp_reader_check_view(const reader *self, const char *name, const gp_view *view,
                                    gp_place *place);
/* Call it once the groups have been chosen. */
gpupool_status gp_reader_check_outputs(reader *self);
/* Reads x[index], and y[index] if there is a y. */
gpupool_status gp_reader_read_operands(const reader *self, size_t index, operand_names names,
                                       gp_view *views);
gpupool_status gp_reader_locate_operands(const reader *self, operand_names names,
                                         const gp_view *views, gp_place *places);
/* Checks that an array of a list may be mixed with the list's first, whose type is `first`. */
gpupool_status gp_reader_check_type(const char *name, gpupool_type type, gpupool_type first);
/* Keeps the range of the `total` groups that the reduction asks for. */
gpupool_status gp_reader_choose_groups(const reader *self, uint64_t total);

/* ---- array_keys.c ---- */

gpupool_status gp_reader_read_keys(reader *self);

/* ---- array_list.c ---- */

gpupool_status gp_reader_read_list(reader *self);

#endif
