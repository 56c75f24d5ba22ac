/* Thousands of small dots on the device, submitted one at a time. */
#include "gpu/slices.h"
#include "peers/peers.h"

typedef struct blas_dots {
    peers *shared;
    slices *cut;
    const double *data;
    bool results_on_device;
} blas_dots;

static bool forget_dots(bench_run *run, void *context) {
    (void)run;
    peers *const shared = ((blas_dots *)context)->shared;
    memset(shared->outputs, 0xff, PEERS_OUTPUT_BYTES);
    return array_clear(&shared->rig, 0, shared->scratch, PEERS_OUTPUT_BYTES);
}

static bool dot_with_blas(bench_run *run, void *context, trial *figures) {
    (void)run;
    (void)figures;
    const blas_dots *const dots = context;
    peers *const shared = dots->shared;
    double *const results = dots->results_on_device ? shared->scratch : shared->outputs;
    const char *failure = NULL;
    for (size_t slice = 0; slice < dots->cut->count && !failure; slice++) {
        const operands of = slice_operands(dots->cut, dots->data, slice);
        failure = gpu_blas.dot(shared->blas, &of, dots->results_on_device, &results[slice]);
    }
    if (failure || !dots->results_on_device)
        return peers_blas_check(shared, failure);
    const gpu_queue *const queue = &shared->rig.queues[0];
    const size_t bytes = dots->cut->count * sizeof *results;
    return rig_cuda(&shared->rig,
                    gpu_runtime.copy_async(shared->outputs, results, bytes, queue->stream)) &&
           rig_cuda(&shared->rig, gpu_runtime.spin(queue));
}

static bool check_dots(bench_run *run, void *context) {
    (void)run;
    const blas_dots *const dots = context;
    const double *const results = dots->shared->outputs;
    for (size_t slice = 0; slice < dots->cut->count; slice++) {
        const answer *const right = slice_answer(dots->cut, slice);
        if (!right || !expect_near(&dots->shared->rig, right, results[slice], "cuBLAS"))
            return false;
    }
    return true;
}

void rows_reduce_small(peers *self) {
    const size_t n = self->quick ? 1000 : 10000;
    const size_t dot_bytes = 2 * n * sizeof(double);
    const size_t fitting = 2 * self->transfer / dot_bytes;
    const size_t count = fitting < 4096 ? fitting : 4096;
    const double *const on_host = peers_doubles(self, PLACE_PAGEABLE, count * dot_bytes);
    const double *const data = on_host ? peers_doubles(self, 0, count * dot_bytes) : NULL;
    if (!data)
        return;
    slices cut = slices_cut(&self->rig, GPUPOOL_DOT, on_host, count * 2 * n, n, count);
    slice_calls ours = {.cut = &cut, .data = data, .queued = true, .calls = count};
    blas_dots blocking = {.shared = self, .cut = &cut, .data = data};
    blas_dots queued = {.shared = self, .cut = &cut, .data = data, .results_on_device = true};
    variant sides[] = {
        slice_variant("small dots", &ours),
        {"cublasDdot", forget_dots, dot_with_blas, check_dots, &blocking},
        {"cublasDdot, one wait", forget_dots, dot_with_blas, check_dots, &queued},
    };
    if (!measure(self->run, sides, peers_blas(self) ? 3 : 1))
        return;
    const double one_wait = series_median(&sides[2].seconds);
    const char *const also = self->blas
                                 ? run_format(self->run, "peer with device results and one wait %s",
                                              run_quantity(self->run, one_wait, UNIT_SECONDS))
                                 : self->no_blas;
    const comparison compared = {
        .name = "dot f64",
        .peer_name = "cublasDdot",
        .target = 40,
        .ours = series_scaled(self->run, (double)count, &sides[0].seconds),
        .peer = sides[1].seconds,
        .launches = sides[0].extra[0],
        .note = run_format(self->run, "%zu dots; %s", count, also),
    };
    row_number(peers_compare(self, &compared), "peer_one_wait", one_wait);
}
