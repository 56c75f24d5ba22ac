/* Reductions whose groups are given by offsets, or by a list of arrays. */
#include "peers/array_case.h"

enum {
    MODEL_ARRAYS = 300,
    MODEL_GAP = 256, /* elements between two arrays, so that no two could be taken as one */
    PIECE_DOUBLES = 256
};

/* The lengths fall with their rank as in Zipf's law, from 4 * count to 0. They add up to less than
 * 128 * count. */
static int32_t *ragged_offsets(bench_run *run, size_t count) {
    int32_t *const offsets = run_allocate(run, count + 1, sizeof *offsets);
    offsets[0] = 0;
    for (size_t group = 0; group < count; group++) {
        const size_t rank = shuffled(group, count);
        offsets[group + 1] = offsets[group] + (int32_t)(8 * count / (rank + 2) - 8 * rank / count);
    }
    return offsets;
}

static bool sum_segments_with_cub(void *context, trial *figures) {
    (void)figures;
    const array_case *const work = context;
    peers *const shared = work->shared;
    int error = 0;
    for (int call = 0; call < array_calls(shared) && !error; call++) {
        error = gpu_kernels.cub_segmented_sum(
            work->reduction.x->data, work->reduction.offsets->data, (int)work->right->group_count,
            shared->scratch, work->outputs->data, peers_stream(shared));
    }
    return peers_finish(shared, error);
}

static bool check_segments(void *context) {
    const array_case *const work = context;
    return samples_expect_near(work->right, work->outputs, "CUB");
}

void rows_array_ragged(peers *self) {
    const size_t count = self->transfer / (128 * sizeof(double));
    const int32_t *const offsets = ragged_offsets(self->run, count);
    const size_t bytes = (size_t)offsets[count] * sizeof(double);
    const pattern source = {.type = GPUPOOL_F64, .values = NORMAL, .seed = 1};
    char *const data = peers_fill_device(self, source, bytes);
    if (!data)
        return;
    char *const device_offsets = data + self->transfer;
    bool ready = fixture_cuda(
        &self->fixture, gpu_runtime.copy(device_offsets, offsets, (count + 1) * sizeof *offsets));
    samples right = samples_choose(&self->fixture, 0, count);
    for (size_t index = 0; index < right.count && ready; index++) {
        const int32_t *const ends = &offsets[right.groups[index]];
        ready =
            samples_add(&right, index,
                        group_run(GPUPOOL_F64, data, (size_t)ends[0], (size_t)(ends[1] - ends[0])));
    }
    if (!ready)
        return;
    const gpupool_array x = {data, GPUPOOL_F64, 1, {offsets[count]}};
    const gpupool_array bounds = {device_offsets, GPUPOOL_I32, 1, {(int64_t)count + 1}};
    array_case ours = {
        .shared = self,
        .right = &right,
        .reduction = *GPUPOOL_ARRAY_REDUCTION(.x = &x, .offsets = &bounds),
        .results = device_offsets + self->transfer / 2,
    };
    array_add_output(&ours, GPUPOOL_SUM);
    const variant peer = {"CUB's segmented sum", array_clear_results, sum_segments_with_cub,
                          check_segments, &ours};
    array_compare_in_stream(
        &ours, (comparison){.name = "sum f64", .target = 1, .peer = peer, .bytes = (double)bytes});
}

/* The pool writes its one result to pinned memory, as CUB does. */
static array_case list_case(peers *self, samples *right, const gpupool_array *list, size_t count) {
    right->place = PLACE_PINNED;
    return (array_case){
        .shared = self,
        .right = right,
        .reduction = *GPUPOOL_ARRAY_REDUCTION(.x = list, .array_count = (uint32_t)count),
        .results = (char *)self->outputs + sizeof(cub_result),
    };
}

/* Each layer of the model has four matrices, and two vectors that are far smaller. */
static void compare_model(peers *self) {
    static const double shares[] = {3, 1, 0.0005, 4, 4, 0.0005};
    const size_t layers = MODEL_ARRAYS / COUNT_OF(shares);
    const double elements = 1.8e9 * (double)self->large / (4.0 * (double)GIB);
    const size_t gap = self->quick ? 8 : MODEL_GAP;
    const pattern source = {.type = GPUPOOL_BF16, .values = NORMAL, .seed = 1};
    const char *const data = peers_fill_device(self, source, self->large);
    gpupool_array *const list = run_allocate(self->run, MODEL_ARRAYS, sizeof *list);
    samples right = samples_choose(&self->fixture, 0, 1);
    size_t total = 0;
    for (size_t index = 0; data && index < MODEL_ARRAYS; index++) {
        const double wanted = elements / (double)layers / 12 * shares[index % COUNT_OF(shares)];
        const size_t length = ((size_t)wanted / gap + 1) * gap;
        const group_view array = group_run(GPUPOOL_BF16, data, total + index * gap, length);
        if (!samples_add(&right, 0, array))
            return;
        list[index] = (gpupool_array){array.x, GPUPOOL_BF16, 1, {(int64_t)length}};
        total += length;
    }
    flat_sum peer;
    if (!data || !flat_sum_open(&peer, self, GPUPOOL_BF16, total, 1))
        return;
    array_case ours = list_case(self, &right, list, MODEL_ARRAYS);
    array_add_output(&ours, GPUPOOL_NORM);
    comparison sides = flat_sum_comparison(&peer, "norm bf16", 0.8);
    sides.ours = array_as_job(&ours);
    peers_compare(self, sides, peers_many_rounds(self));
}

/* The pieces are every other 2 KiB of the buffer, in a shuffled order. */
static void time_pieces(peers *self) {
    const size_t pitch = 2 * PIECE_DOUBLES;
    const size_t fitting = self->large / (pitch * sizeof(double));
    const size_t count = fitting < GPUPOOL_MAX_ARRAYS ? fitting : GPUPOOL_MAX_ARRAYS;
    const pattern source = {.type = GPUPOOL_F64, .values = NORMAL, .seed = 1};
    const double *const data =
        (const void *)peers_fill_device(self, source, count * pitch * sizeof(double));
    const group_view all = {
        .x = data, .rank = 2, .shape = {PIECE_DOUBLES, count}, .strides = {1, pitch}};
    samples right = samples_choose(&self->fixture, 0, 1);
    if (!data || !samples_add(&right, 0, all))
        return;
    gpupool_array *const list = run_allocate(self->run, count, sizeof *list);
    for (size_t index = 0; index < count; index++) {
        list[index] =
            (gpupool_array){data + shuffled(index, count) * pitch, GPUPOOL_F64, 1, {PIECE_DOUBLES}};
    }
    array_case ours = list_case(self, &right, list, count);
    array_add_output(&ours, GPUPOOL_SUM);
    variant timed = array_as_job(&ours);
    if (!measure_rounds(self->run, &timed, 1, peers_many_rounds(self)))
        return;
    result_row *const row =
        peers_add_limit_row(self, "pieces", series_median(&timed.seconds), 4e-3, UNIT_SECONDS,
                            run_format(self->run, "%zu pieces of 2 KiB", count));
    row_number(row, "ours_cpu", series_median(&timed.cpu_seconds));
}

void rows_array_list(peers *self) {
    compare_model(self);
    peers_end_case(self, "norm bf16");
    time_pieces(self);
    peers_end_case(self, "pieces");
}
