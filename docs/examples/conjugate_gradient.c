/* Solves A x = b on all GPUs, with several numbers of workers. Dots are exact, so every iterate
 * has the same bits however the vectors are split, and on the CPU too.
 *
 *     nvcc -DWITH_KERNEL conjugate_gradient.c conjugate_gradient_kernel.cu \
 *         $(pkg-config --cflags --libs gpupool)
 *     cc conjugate_gradient.c $(pkg-config --cflags --libs gpupool) -lm       # CPU only */
#include "conjugate_gradient.h"
#include "check.h"

#include <inttypes.h>

enum {
    N = 100003,
    MAX_WORKERS = 16,
    MAX_ITERATIONS = 100
};

typedef gpupool_segment vector[MAX_WORKERS];

typedef struct solver {
    gpupool *pool;
    size_t workers;
    vector x, residual, direction, product;
    vector edges; /* two elements a worker */
} solver;

static double b[N];
static double x[N];

static int run_step(const gpupool_context *context, void *argument) {
    const step *const work = argument;
#ifdef WITH_KERNEL
    if (context->device >= 0)
        return enqueue_step(work, context->stream);
#endif
    for (size_t i = 0; i < work->n; i++)
        step_element(work, i);
    (void)context;
    return 0;
}

static gpupool_job *copy_element(gpupool *pool, double *to, const vector from, size_t worker,
                                 size_t index) {
    const double *const share = from[worker].data;
    gpupool_job *job;
    check(gpupool_submit_copy(
        pool, GPUPOOL_TRANSFER(.to = to, .from = share + index, .bytes = sizeof *to), NULL, &job));
    return job;
}

/* product = A direction. Each worker's launch follows the copies of its neighbours' elements. */
static void multiply(const solver *s) {
    step steps[MAX_WORKERS];
    for (size_t w = 0; w < s->workers; w++) {
        double *const edges = s->edges[w].data;
        gpupool_job *copies[2] = {NULL, NULL};
        if (w > 0)
            copies[0] =
                copy_element(s->pool, edges, s->direction, w - 1, s->direction[w - 1].n - 1);
        if (w + 1 < s->workers)
            copies[1] = copy_element(s->pool, edges + 1, s->direction, w + 1, 0);
        steps[w] = (step){.out = s->product[w].data,
                          .x = s->direction[w].data,
                          .edges = edges,
                          .n = s->product[w].n};
        check(gpupool_submit_launch(
            s->pool,
            GPUPOOL_CALL(.function = run_step, .argument = &steps[w], .on = GPUPOOL_WORKER(w)),
            GPUPOOL_OPTIONS(.after = copies, .after_count = 2), NULL));
        gpupool_job_release(copies[0]);
        gpupool_job_release(copies[1]);
    }
    check(gpupool_drain(s->pool));
}

/* out = factor u + v */
static void combine(const solver *s, const vector out, double factor, const vector u,
                    const vector v) {
    step steps[MAX_WORKERS];
    for (size_t w = 0; w < s->workers; w++) {
        steps[w] = (step){
            .out = out[w].data, .x = u[w].data, .y = v[w].data, .factor = factor, .n = out[w].n};
        check(gpupool_submit_launch(
            s->pool,
            GPUPOOL_CALL(.function = run_step, .argument = &steps[w], .on = GPUPOOL_WORKER(w)),
            NULL, NULL));
    }
    check(gpupool_drain(s->pool));
}

static double dot(const solver *s, const vector u, const vector v) {
    gpupool_result result;
    check(gpupool_reduce(s->pool,
                         GPUPOOL_REDUCTION(.op = GPUPOOL_DOT, .x_segments = u, .y_segments = v,
                                           .segment_count = s->workers),
                         &result));
    return result.value;
}

/* Spreads n elements over the workers. The pool frees them when it is destroyed. */
static void spread(const solver *s, vector shares, const double *values, size_t n) {
    check(gpupool_alloc_segments(s->pool, n, sizeof *values, NULL, s->workers, shares));
    check(gpupool_copy_segments(s->pool, GPUPOOL_DISTRIBUTION(.from = values, .segments = shares,
                                                              .segment_count = s->workers,
                                                              .element_size = sizeof *values)));
}

/* Gathers the iterate into x, and mixes all its bits into a hash. */
static uint64_t hash_iterate(const solver *s, uint64_t hash) {
    check(gpupool_copy_segments(s->pool, GPUPOOL_DISTRIBUTION(.to = x, .segments = s->x,
                                                              .segment_count = s->workers,
                                                              .element_size = sizeof *x)));
    for (size_t i = 0; i < N; i++) {
        const union {
            double value;
            uint64_t bits;
        } element = {x[i]};
        hash = (hash ^ element.bits ^ (hash >> 32)) * UINT64_C(0x100000001b3);
    }
    return hash;
}

/* Leaves the solution in x, and returns the hash of all iterates. */
static uint64_t solve(int workers, int gpus) {
    int devices[MAX_WORKERS];
    for (int w = 0; w < workers; w++)
        devices[w] = gpus > 0 ? w % gpus : 0;
    solver s = {.workers = (size_t)workers};
    check(gpupool_create(gpus > 0
                             ? GPUPOOL_CONFIG(.devices = devices, .device_count = workers)
                             : GPUPOOL_CONFIG(.gpus = GPUPOOL_GPUS_NONE, .host_workers = workers),
                         &s.pool));
    static double zeros[N];
    spread(&s, s.x, zeros, N);
    spread(&s, s.residual, b, N);
    spread(&s, s.direction, b, N);
    spread(&s, s.product, zeros, N);
    spread(&s, s.edges, zeros, 2 * s.workers);

    uint64_t hash = 0;
    int iterations = 0;
    double square = dot(&s, s.residual, s.residual);
    for (; square > 1e-20 && iterations < MAX_ITERATIONS; iterations++) {
        multiply(&s);
        const double alpha = square / dot(&s, s.direction, s.product);
        combine(&s, s.x, alpha, s.direction, s.x);
        combine(&s, s.residual, -alpha, s.product, s.residual);
        const double previous = square;
        square = dot(&s, s.residual, s.residual);
        combine(&s, s.direction, square / previous, s.direction, s.residual);
        hash = hash_iterate(&s, hash);
    }
    check(gpupool_destroy(s.pool));
    printf("%2d %s workers: %d iterations, hash %016" PRIx64 "\n", workers,
           gpus > 0 ? "GPU" : "CPU", iterations, hash);
    return hash;
}

static int usable_gpus(void) {
    int count = 0;
#ifdef WITH_KERNEL
    gpupool *pool;
    check(gpupool_create(NULL, &pool));
    count = gpupool_gpu_count(pool);
    check(gpupool_destroy(pool));
#endif
    return count < MAX_WORKERS ? count : MAX_WORKERS;
}

int main(void) {
    static double answer[N];
    const double no_edges[2] = {0, 0};
    for (size_t i = 0; i < N; i++)
        answer[i] = sin((double)i * (double)i);
    for (size_t i = 0; i < N; i++)
        step_element(&(step){.out = b, .x = answer, .edges = no_edges, .n = N}, i);

    const uint64_t on_one_cpu = solve(1, 0);
    for (size_t i = 0; i < N; i++)
        require(fabs(x[i] - answer[i]) < 1e-9, "the solution is wrong");

    const int gpus = usable_gpus();
    const int worker_counts[] = {1, 2, 3, gpus > 4 ? gpus : 4};
    for (size_t run = 0; run < 4; run++)
        require(solve(worker_counts[run], gpus) == on_one_cpu, "the iterates differ");
    puts("every iterate had the same bits in every run");
    return 0;
}
