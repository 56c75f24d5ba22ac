/* What the kernels of array reductions are told, on either side. Strides count elements. */
#ifndef GP_ARRAY_H
#define GP_ARRAY_H

#include "types.h"

enum {
    GP_X = 0,
    GP_Y = 1
};

/* ---- Statistics ---- */

/* What must be gathered from a group's elements. The count always is. */
enum {
    GP_NEEDS_SUM = 1,
    GP_NEEDS_MAGNITUDES = 2,
    GP_NEEDS_PRODUCTS = 4,
    GP_NEEDS_SQUARES = 8,
    GP_NEEDS_LEAST = 16,
    GP_NEEDS_GREATEST = 32,
    /* One pass gathers at most one of these three, as they share an accumulator. */
    GP_NEEDS_ANY_SUM = GP_NEEDS_SUM | GP_NEEDS_MAGNITUDES | GP_NEEDS_PRODUCTS,
    GP_NEEDS_WINNERS = GP_NEEDS_LEAST | GP_NEEDS_GREATEST
};

typedef enum gp_result_kind {
    GP_NO_RESULT,
    GP_REAL_RESULT,
    GP_RESULT_LIKE_INPUT, /* an integer if the elements are */
    GP_COUNT_RESULT,
    GP_INDEX_RESULT
} gp_result_kind;

typedef struct gp_statistic {
    uint8_t needs;
    uint8_t result;
} gp_statistic;

GP_INLINE gp_statistic gp_make_statistic(unsigned needs, gp_result_kind result) {
    const gp_statistic statistic = {(uint8_t)needs, (uint8_t)result};
    return statistic;
}

/* A new statistic needs a line here, and a case in gp_exact_result and in gp_estimate_result. */
GP_INLINE gp_statistic gp_statistic_of(gpupool_op op) {
    const unsigned moments = GP_NEEDS_SUM | GP_NEEDS_SQUARES;
    switch (op) {
    /* clang-format off */
    case GPUPOOL_SUM:      return gp_make_statistic(GP_NEEDS_SUM, GP_RESULT_LIKE_INPUT);
    case GPUPOOL_ASUM:     return gp_make_statistic(GP_NEEDS_MAGNITUDES, GP_RESULT_LIKE_INPUT);
    case GPUPOOL_DOT:      return gp_make_statistic(GP_NEEDS_PRODUCTS, GP_RESULT_LIKE_INPUT);
    case GPUPOOL_NORM:     return gp_make_statistic(GP_NEEDS_SQUARES, GP_REAL_RESULT);
    case GPUPOOL_MIN:      return gp_make_statistic(GP_NEEDS_LEAST, GP_RESULT_LIKE_INPUT);
    case GPUPOOL_MAX:      return gp_make_statistic(GP_NEEDS_GREATEST, GP_RESULT_LIKE_INPUT);
    case GPUPOOL_ARGMIN:   return gp_make_statistic(GP_NEEDS_LEAST, GP_INDEX_RESULT);
    case GPUPOOL_ARGMAX:   return gp_make_statistic(GP_NEEDS_GREATEST, GP_INDEX_RESULT);
    case GPUPOOL_COUNT:    return gp_make_statistic(0, GP_COUNT_RESULT);
    case GPUPOOL_MEAN:     return gp_make_statistic(GP_NEEDS_SUM, GP_REAL_RESULT);
    case GPUPOOL_VARIANCE:
    case GPUPOOL_STDDEV:   return gp_make_statistic(moments, GP_REAL_RESULT);
    default:               return gp_make_statistic(0, GP_NO_RESULT);
        /* clang-format on */
    }
}

/* The statistics that keys offer, and that can be added to what an output holds. */
GP_INLINE bool gp_is_count_sum_or_mean(gpupool_op op) {
    return op == GPUPOOL_COUNT || op == GPUPOOL_SUM || op == GPUPOOL_MEAN;
}

GP_INLINE size_t gp_output_size(gpupool_type type) {
    return type == GPUPOOL_STATE ? sizeof(gpupool_state) : gp_type_size(type);
}

enum {
    /* A variance's correction is a whole number of these parts of 1. */
    GP_CORRECTION_BITS = 8,
    /* Counts stay below 2 to this power, so that n times a sum of n squares fits the digits. */
    GP_COUNT_BITS = 59
};

/* The outputs of a reduction, or those that one pass over the data gives. Each points to the result
 * of the first group of the work. */
typedef struct gp_statistics {
    uint32_t needs;
    int count;
    bool skip_nan;
    bool accumulate; /* only with keys */
    bool has_index;
    bool has_state; /* some output is unrounded, so no estimate will do */
    uint64_t scaled_correction;
    gpupool_output outputs[GPUPOOL_MAX_OUTPUTS];
} gp_statistics;

static inline void gp_statistics_add(gp_statistics *statistics, gpupool_output output) {
    statistics->outputs[statistics->count++] = output;
    statistics->needs |= gp_statistic_of(output.op).needs;
    statistics->has_index |= gp_statistic_of(output.op).result == GP_INDEX_RESULT;
    statistics->has_state |= output.type == GPUPOOL_STATE;
}

enum {
    GP_PASS_COUNT = 3
};

/* The outputs of one pass, of which there may be none. Dots and sums of magnitudes each take a pass
 * of their own, and all other statistics share one. */
static inline gp_statistics gp_statistics_of_pass(const gp_statistics *all, int pass) {
    const unsigned apart = GP_NEEDS_MAGNITUDES | GP_NEEDS_PRODUCTS;
    const unsigned wanted[GP_PASS_COUNT] = {0, GP_NEEDS_MAGNITUDES, GP_NEEDS_PRODUCTS};
    gp_statistics some = {0, 0, all->skip_nan, false, false, false, all->scaled_correction, {}};
    for (int i = 0; i < all->count; i++)
        if ((gp_statistic_of(all->outputs[i].op).needs & apart) == wanted[pass])
            gp_statistics_add(&some, all->outputs[i]);
    return some;
}

/* ---- Errors in the data ---- */

typedef enum gp_data_fault {
    GP_DATA_IS_SOUND,
    GP_RESULT_OVERFLOWS,
    GP_GROUP_IS_EMPTY,
    GP_OFFSET_DECREASES,
    GP_OFFSET_IS_OUTSIDE,
    GP_KEY_IS_OUTSIDE,
    GP_TABLE_HAS_NO_MEMORY /* on the host; the value is the table's bytes */
} gp_data_fault;

/* For a CUDA kernel it is aligned to its size, and one store writes it, so reports never mix. */
typedef struct gp_data_error {
    uint64_t fault_and_position; /* the low byte, and the group, offset or row above it */
    int64_t value;
} gp_data_error;

GP_INLINE gp_data_fault gp_fault_of(gp_data_error error) {
    return (gp_data_fault)(error.fault_and_position & UINT8_MAX);
}

GP_INLINE gpupool_status gp_fault_status(gp_data_fault fault) {
    if (fault == GP_RESULT_OVERFLOWS)
        return GPUPOOL_ERROR_OVERFLOW;
    if (fault == GP_TABLE_HAS_NO_MEMORY)
        return GPUPOOL_ERROR_NO_MEMORY;
    return fault == GP_GROUP_IS_EMPTY ? GPUPOOL_ERROR_EMPTY : GPUPOOL_ERROR_INVALID;
}

/* Where errors go. Either may be null, and both are left alone by success. */
typedef struct gp_error_report {
    gp_data_error *error;
    uint32_t *status;
} gp_error_report;

GP_INLINE void gp_report(gp_error_report report, gp_data_fault fault, uint64_t position,
                         int64_t value) {
    const gp_data_error error = {position << 8 | fault, value};
#ifdef __CUDA_ARCH__
    if (report.error)
        *(ulonglong2 *)report.error = make_ulonglong2(error.fault_and_position, error.value);
#else
    if (report.error && !report.error->fault_and_position)
        *report.error = error;
#endif
    if (report.status)
        *report.status = gp_fault_status(fault);
}

/* ---- Where the elements are ---- */

typedef struct gp_axis {
    int64_t extent;
    int64_t strides[2];
} gp_axis;

/* At least one axis, the innermost first. A position counts through them in that order. */
typedef struct gp_axes {
    int rank;
    gp_axis axes[GPUPOOL_MAX_RANK];
} gp_axes;

/* How far an element of x and of y lies from the first. */
typedef struct gp_distance {
    int64_t of[2];
} gp_distance;

/* Of a position that counts through the axes from `first` on. */
GP_INLINE gp_distance gp_distance_to(const gp_axes *axes, int first, uint64_t position) {
    gp_distance distance = {{0, 0}};
    GP_ROLLED
    for (int k = first; k < axes->rank; k++) {
        const gp_axis *const axis = &axes->axes[k];
        const uint64_t outer = k + 1 < axes->rank ? position / (uint64_t)axis->extent : 0;
        const int64_t index = (int64_t)(position - outer * (uint64_t)axis->extent);
        distance.of[GP_X] += index * axis->strides[GP_X];
        distance.of[GP_Y] += index * axis->strides[GP_Y];
        position = outer;
    }
    return distance;
}

/* Some groups of an array, and the same range of positions in each. Without a y, its address and
 * strides repeat those of x. */
typedef struct gp_box {
    const void *data[2];
    gpupool_type types[2];
    uint64_t first_group;
    uint64_t group_count;
    uint64_t begin;
    uint64_t end;
    gp_axes kept;
    gp_axes reduced;
} gp_box;

/* Whether neighbouring groups lie closer together than a group's neighbouring elements do. */
GP_INLINE bool gp_box_has_columns(const gp_box *box) {
    const int64_t across = box->kept.axes[0].strides[GP_X];
    const int64_t along = box->reduced.axes[0].strides[GP_X];
    return box->group_count > 1 && (across < 0 ? -across : across) < (along < 0 ? -along : along);
}

GP_INLINE size_t gp_box_bytes(const gp_box *box, int operand) {
    return box->group_count * (box->end - box->begin) * gp_type_size(box->types[operand]);
}

/* One array of a list. */
typedef struct gp_member {
    const void *data[2];
    uint64_t length;
    uint64_t first_index;
    uint32_t first_part;  /* the members are cut into parts, which are numbered through the list */
    uint32_t layout : 18; /* 0 if it is contiguous, else 1 + its place among the list's layouts */
    uint32_t x_type : 7;
    uint32_t y_type : 7;
} gp_member;

typedef struct gp_list {
    const gp_member *members;
    const gp_axes *layouts;
    uint32_t count; /* 0 if the work is no list */
    uint32_t layout_count;
    uint32_t part_count;
    uint32_t types; /* the gp_type_bit of each member */
    uint64_t part_length;
    uint64_t length; /* of all members together */
    uint64_t longest;
    bool each; /* every member is a group */
} gp_list;

enum {
    /* A list has at most this many more parts than members. That is several waves of blocks, and
     * still few enough estimates for one block to merge quickly. */
    GP_EXTRA_PARTS = 4096
};

/* A bit for each tuned type, and one more for whatever takes the general path. */
GP_INLINE uint32_t gp_type_bit(gpupool_type x, gpupool_type y) {
    return x == y && gp_is_tuned_type(x) ? 1U << x : 2U << GPUPOOL_BF16;
}

GP_INLINE uint32_t gp_member_type_bit(const gp_member *member) {
    return gp_type_bit((gpupool_type)member->x_type, (gpupool_type)member->y_type);
}

/* Adds a member to the list's totals. */
GP_INLINE void gp_list_add_to_totals(gp_list *list, const gp_member *member) {
    list->count++;
    list->types |= gp_member_type_bit(member);
    list->length += member->length;
    list->longest = member->length > list->longest ? member->length : list->longest;
}

GP_INLINE size_t gp_list_bytes(const gp_list *list) {
    return list->count * sizeof(gp_member) + list->layout_count * sizeof(gp_axes);
}

/* With keys, the box's one reduced axis has the rows of x, and its one kept axis the columns. The
 * keys take the place of y. A group's number is its key times the columns, plus its column. A
 * member of a list has the rows and then the columns as its layout, and only the CPU takes it
 * whole. */
typedef struct gp_keys {
    uint64_t count;
    bool given;
    bool skip_negative;
} gp_keys;

/* The groups are those of the box, unless there is a list or there are offsets or keys. Then the
 * box still gives their number, and with offsets the vector that they index. */
typedef struct gp_array_work {
    gp_box box;
    const void *offsets; /* from that of the first group on */
    gpupool_type offset_type;
    gp_keys keys;
    gp_list list;
    uint64_t first_index;
    uint64_t first_name; /* the first group's number in the caller's terms, for errors */
    gp_error_report report;
    gp_statistics statistics;
} gp_array_work;

/* The bound that an offset or a key in error is held against. */
GP_INLINE uint64_t gp_data_bound(const gp_array_work *work) {
    return work->keys.given ? work->keys.count : work->box.end;
}

/* Consecutive positions of one group. */
typedef struct gp_stretch {
    const void *data[2];
    gpupool_type types[2];
    gp_axis line;         /* the innermost axis */
    const gp_axes *outer; /* all the axes if there are more, else null */
    uint64_t begin;
    uint64_t end;
    uint64_t first_index; /* of position 0 */
} gp_stretch;

GP_INLINE const void *gp_step(const void *data, size_t size, int64_t elements) {
    return (const char *)data + elements * (int64_t)size;
}

GP_INLINE gp_stretch gp_member_stretch(const gp_list *list, uint32_t index) {
    const gp_member member = list->members[index];
    const gp_axes *const axes = member.layout ? &list->layouts[member.layout - 1] : NULL;
    const gp_axis contiguous = {(int64_t)member.length, {1, 1}};
    const gp_stretch stretch = {{member.data[GP_X], member.data[GP_Y]},
                                {(gpupool_type)member.x_type, (gpupool_type)member.y_type},
                                axes ? axes->axes[0] : contiguous,
                                axes && axes->rank > 1 ? axes : NULL,
                                0,
                                member.length,
                                member.first_index};
    return stretch;
}

/* An offset or a key, whose type is I32 or I64. */
GP_INLINE int64_t gp_load_index(gpupool_type type, const void *data, int64_t index) {
    return type == GPUPOOL_I32 ? ((const int32_t *)data)[index] : ((const int64_t *)data)[index];
}

GP_INLINE int64_t gp_offset(const gp_array_work *work, uint64_t index) {
    return gp_load_index(work->offset_type, work->offsets, (int64_t)index);
}

/* Bad offsets are reported, and leave the group empty. */
GP_INLINE void gp_apply_offsets(const gp_array_work *work, uint64_t group, gp_stretch *stretch) {
    const int64_t begin = gp_offset(work, group);
    const int64_t end = gp_offset(work, group + 1);
    const uint64_t length = stretch->end;
    stretch->end = 0;
    if ((uint64_t)begin > length) {
        gp_report(work->report, GP_OFFSET_IS_OUTSIDE, work->first_name + group, begin);
    } else if ((uint64_t)end > length || end < begin) {
        gp_report(work->report, (uint64_t)end > length ? GP_OFFSET_IS_OUTSIDE : GP_OFFSET_DECREASES,
                  work->first_name + group + 1, end);
    } else {
        stretch->begin = (uint64_t)begin;
        stretch->end = (uint64_t)end;
        stretch->first_index -= (uint64_t)begin;
    }
}

/* All of a group, counted from the work's first. The sizes are those of the box's types, which a
 * tuned kernel knows beforehand. */
GP_INLINE gp_stretch gp_box_stretch(const gp_array_work *work, uint64_t group, size_t x_size,
                                    size_t y_size) {
    const gp_box *const box = &work->box;
    const int64_t number = (int64_t)(box->first_group + group);
    gp_distance distance = {
        {number * box->kept.axes[0].strides[GP_X], number * box->kept.axes[0].strides[GP_Y]}};
    if (box->kept.rank > 1)
        distance = gp_distance_to(&box->kept, 0, (uint64_t)number);
    gp_stretch stretch = {{gp_step(box->data[GP_X], x_size, distance.of[GP_X]),
                           gp_step(box->data[GP_Y], y_size, distance.of[GP_Y])},
                          {box->types[GP_X], box->types[GP_Y]},
                          box->reduced.axes[0],
                          box->reduced.rank > 1 ? &box->reduced : NULL,
                          box->begin,
                          box->end,
                          work->first_index};
    if (work->offsets)
        gp_apply_offsets(work, group, &stretch);
    return stretch;
}

/* The same for any work but a list that is one group. */
GP_INLINE gp_stretch gp_group_stretch(const gp_array_work *work, uint64_t group, size_t x_size,
                                      size_t y_size) {
    return work->list.count > 0 ? gp_member_stretch(&work->list, (uint32_t)group)
                                : gp_box_stretch(work, group, x_size, y_size);
}

/* Whether the work is one statistic of one contiguous vector, for which a single exact kernel runs
 * at the speed of memory. */
static inline bool gp_work_is_flat(const gp_array_work *work) {
    const gp_box *const box = &work->box;
    const gp_axis *const line = &box->reduced.axes[0];
    const gpupool_output *const output = work->statistics.outputs;
    const bool is_sum_of_mean = output->op == GPUPOOL_MEAN && output->type == GPUPOOL_STATE;
    return box->group_count == 1 && box->end > box->begin && !work->offsets && !work->keys.given &&
           work->list.count == 0 && box->reduced.rank == 1 && line->strides[GP_X] == 1 &&
           line->strides[GP_Y] == 1 && gp_is_tuned_type(box->types[GP_X]) &&
           box->types[GP_Y] == box->types[GP_X] && work->statistics.count == 1 &&
           !work->statistics.skip_nan && (output->op <= GPUPOOL_ARGMAX || is_sum_of_mean);
}

/* The elements of a stretch that lie in one line, along its innermost axis. */
typedef struct gp_line {
    gp_distance start;
    uint64_t position;
    uint64_t length;
} gp_line;

GP_INLINE uint64_t gp_first_line(const gp_stretch *stretch) {
    return stretch->outer && stretch->begin ? stretch->begin / (uint64_t)stretch->line.extent : 0;
}

/* Gives the stretch's part of a line, from gp_first_line on. False means that it has ended. */
GP_INLINE bool gp_find_line(const gp_stretch *stretch, uint64_t line, gp_line *part) {
    const uint64_t extent = (uint64_t)stretch->line.extent;
    const uint64_t first = line * extent;
    part->position = first > stretch->begin ? first : stretch->begin;
    if (part->position >= stretch->end)
        return false;
    part->length = (first + extent < stretch->end ? first + extent : stretch->end) - part->position;
    const gp_distance none = {{0, 0}};
    part->start = stretch->outer ? gp_distance_to(stretch->outer, 1, line) : none;
    for (int k = GP_X; k <= GP_Y; k++)
        part->start.of[k] += (int64_t)(part->position - first) * stretch->line.strides[k];
    return true;
}

/* Copies one operand's box into a dense matrix, with a row for each group, or a column for each if
 * the box has columns. */
typedef struct gp_gather {
    const gp_box *box;
    int operand;
    void *to;
} gp_gather;

#endif
