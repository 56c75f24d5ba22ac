/* A = L L^T in tiles on all GPUs. The whole graph is submitted at once, and each job names the jobs
 * that make its inputs, so uploads, kernels, peer copies and downloads overlap by themselves.
 *
 *     cc cholesky.c $(pkg-config --cflags --libs gpupool) -lcublas -lcusolver -lm \
 *         -I/usr/local/cuda/include -L/usr/local/cuda/lib64
 *     GPUPOOL_TRACE=cholesky.json ./a.out */
#include "check.h"

#include <cublas_v2.h>
#include <cusolverDn.h>
#include <math.h>

#ifndef TILE
#define TILE 1024
#endif

enum {
    TILES = 6, /* along one side */
    N = TILES * TILE,
    EXIT_SKIPPED = 77
};

/* Launches on different lanes run at once, so each lane has its own handles and workspace. */
typedef struct lane {
    cublasHandle_t blas;
    cusolverDnHandle_t solver;
    void *workspace;
    int workspace_size;
} lane;

/* A tile's copy on one worker, and the last job that writes it. */
typedef struct replica {
    double *data;
    gpupool_job *ready;
} replica;

typedef enum kernel {
    POTRF, /* c = its own factor */
    TRSM,  /* c = c a^-T */
    SYRK,  /* c -= a a^T */
    GEMM   /* c -= a b^T */
} kernel;

typedef struct task {
    kernel kernel;
    double *c;
    const double *a;
    const double *b;
    int *info;
} task;

static gpupool *pool;
static double *matrix;                        /* pinned, by columns */
static replica replicas[TILES][TILES][TILES]; /* by row, column and worker */

static void close_lanes(const gpupool_context *context, lane *lanes) {
    for (int i = 0; lanes && i < context->lane_count; i++) {
        if (lanes[i].blas)
            cublasDestroy(lanes[i].blas);
        if (lanes[i].solver)
            cusolverDnDestroy(lanes[i].solver);
        gpupool_free(context->pool, lanes[i].workspace, NULL);
    }
    free(lanes);
}

static bool open_lane(const gpupool_context *context, lane *l) {
    return !cublasCreate(&l->blas) && !cusolverDnCreate(&l->solver) &&
           !cusolverDnDpotrf_bufferSize(l->solver, CUBLAS_FILL_MODE_LOWER, TILE, NULL, TILE,
                                        &l->workspace_size) &&
           !gpupool_alloc(context->pool,
                          GPUPOOL_ALLOCATION(.bytes = l->workspace_size * sizeof(double),
                                             .on = GPUPOOL_WORKER(context->worker)),
                          &l->workspace);
}

static int start_worker(const gpupool_context *context, void *user, void **state) {
    (void)user;
    if (context->device < 0)
        return 0;
    lane *const lanes = calloc(context->lane_count, sizeof *lanes);
    for (int i = 0; i < context->lane_count; i++) {
        if (!lanes || !open_lane(context, &lanes[i])) {
            close_lanes(context, lanes);
            return 1;
        }
    }
    *state = lanes;
    return 0;
}

static void stop_worker(const gpupool_context *context, void *user) {
    (void)user;
    close_lanes(context, context->state);
}

static int run_task(const gpupool_context *context, void *argument) {
    const task *const t = argument;
    const lane *const l = (const lane *)context->state + context->lane;
    const cublasFillMode_t lower = CUBLAS_FILL_MODE_LOWER;
    const double one = 1;
    const double minus_one = -1;
    if (cublasSetStream(l->blas, context->stream) ||
        cusolverDnSetStream(l->solver, context->stream))
        return -1;
    switch (t->kernel) {
    case POTRF:
        return cusolverDnDpotrf(l->solver, lower, TILE, t->c, TILE, l->workspace, l->workspace_size,
                                t->info);
    case TRSM:
        return cublasDtrsm(l->blas, CUBLAS_SIDE_RIGHT, lower, CUBLAS_OP_T, CUBLAS_DIAG_NON_UNIT,
                           TILE, TILE, &one, t->a, TILE, t->c, TILE);
    case SYRK:
        return cublasDsyrk(l->blas, lower, CUBLAS_OP_N, TILE, TILE, &minus_one, t->a, TILE, &one,
                           t->c, TILE);
    default:
        return cublasDgemm(l->blas, CUBLAS_OP_N, CUBLAS_OP_T, TILE, TILE, TILE, &minus_one, t->a,
                           TILE, t->b, TILE, &one, t->c, TILE);
    }
}

/* Rows of tiles are dealt to the GPUs in turn. */
static int owner(int row) {
    return row % gpupool_gpu_count(pool);
}

static void *allocate(gpupool_memory_kind kind, size_t bytes, int worker) {
    void *memory;
    check(gpupool_alloc(
        pool, GPUPOOL_ALLOCATION(.bytes = bytes, .kind = kind, .on = GPUPOOL_WORKER(worker)),
        &memory));
    return memory;
}

static void copy_tile(const char *label, void *to, size_t to_height, const void *from,
                      size_t from_height, gpupool_job *after, gpupool_job **job) {
    check(gpupool_submit_copy(
        pool,
        GPUPOOL_TRANSFER(.to = to, .from = from, .bytes = TILE * sizeof(double), .rows = TILE,
                         .to_pitch = to_height * sizeof(double),
                         .from_pitch = from_height * sizeof(double)),
        GPUPOOL_OPTIONS(.after = &after, .after_count = 1, .label = label), job));
}

static double *host_tile(int row, int column) {
    return matrix + (((size_t)column * N + row) * TILE);
}

/* Brings a tile on first need: to its owner from the host, and to others from its owner. Others
 * only ask for finished tiles, so their copies never go stale. */
static replica *fetch(int row, int column, int worker) {
    replica *const tile = &replicas[row][column][worker];
    const replica *const home = &replicas[row][column][owner(row)];
    if (tile->data)
        return tile;
    tile->data = allocate(GPUPOOL_DEVICE, sizeof(double) * TILE * TILE, worker);
    if (tile == home)
        copy_tile("upload", tile->data, TILE, host_tile(row, column), N, NULL, &tile->ready);
    else
        copy_tile("peer", tile->data, TILE, home->data, TILE, home->ready, &tile->ready);
    return tile;
}

/* Applies step k to a tile, and sends the tile home if that finishes it. */
static void update(int row, int column, int k, task *t, int *info) {
    static const char *const labels[] = {"potrf", "trsm", "syrk", "gemm"};
    const int worker = owner(row);
    replica *const c = fetch(row, column, worker);
    const replica *const a = fetch(column == k ? k : row, k, worker);
    const replica *const b = fetch(column, k, worker);
    *t = (task){.kernel = row == column ? SYRK : GEMM, .c = c->data, .a = a->data, .b = b->data};
    if (column == k)
        t->kernel = row == k ? POTRF : TRSM;
    if (t->kernel == POTRF)
        t->info = allocate(GPUPOOL_DEVICE, sizeof *info, worker);

    gpupool_job *const inputs[] = {c->ready, a->ready, b->ready};
    check(gpupool_submit_launch(
        pool, GPUPOOL_CALL(.function = run_task, .argument = t, .on = GPUPOOL_WORKER(worker)),
        GPUPOOL_OPTIONS(.after = inputs, .after_count = 3, .label = labels[t->kernel]), &c->ready));
    gpupool_job_release(inputs[0]);

    if (column == k)
        copy_tile("download", host_tile(row, column), N, c->data, TILE, c->ready, NULL);
    if (t->kernel == POTRF)
        check(gpupool_submit_copy(
            pool, GPUPOOL_TRANSFER(.to = info, .from = t->info, .bytes = sizeof *info),
            GPUPOOL_OPTIONS(.after = &c->ready, .after_count = 1), NULL));
}

static void factorise(void) {
    static task tasks[TILES][TILES][TILES];
    static int info[TILES];
    for (int k = 0; k < TILES; k++)
        for (int column = k; column < TILES; column++)
            for (int row = column; row < TILES; row++)
                update(row, column, k, &tasks[row][column][k], &info[k]);
    for (int i = 0; i < TILES * TILES; i++)
        for (int worker = 0; worker < TILES; worker++)
            gpupool_job_release(replicas[i / TILES][i % TILES][worker].ready);
    /* A failed job fails its followers, so any failure reaches a download. */
    check(gpupool_drain(pool));
    for (int k = 0; k < TILES; k++)
        require(info[k] == 0, "the matrix is not positive definite");
}

static double element(size_t row, size_t column) {
    return (1 / (1 + fabs((double)row - (double)column))) +
           (row == column ? 2 + sin((double)row) : 0);
}

/* The size of A v - L (L^T v), for an arbitrary v. */
static double residual(void) {
    static double v[N];
    static double difference[N];
    for (size_t i = 0; i < N; i++)
        v[i] = cos((double)(i * i));
    for (size_t column = 0; column < N; column++) {
        const double *const l = matrix + (column * N);
        double projection = 0;
        for (size_t row = column; row < N; row++)
            projection += l[row] * v[row];
        for (size_t row = 0; row < N; row++)
            difference[row] +=
                (element(row, column) * v[column]) - (row >= column ? l[row] * projection : 0);
    }
    gpupool_result norm;
    check(gpupool_reduce(pool, GPUPOOL_REDUCTION(.op = GPUPOOL_NORM, .x = difference, .n = N),
                         &norm));
    return norm.value;
}

int main(void) {
    check(gpupool_create(GPUPOOL_CONFIG(.start = start_worker, .stop = stop_worker), &pool));
    if (gpupool_gpu_count(pool) == 0) {
        printf("skipped: this example needs a GPU (%s)\n", gpupool_no_gpu_reason(pool));
        check(gpupool_destroy(pool));
        return EXIT_SKIPPED;
    }
    matrix = allocate(GPUPOOL_PINNED, sizeof(double) * N * N, 0);
    for (size_t i = 0; i < (size_t)N * N; i++)
        matrix[i] = element(i % N, i / N);
    factorise();
    const double error = residual();
    printf("order %d on %d GPU workers: residual %.1e\n", N, gpupool_gpu_count(pool), error);
    check(gpupool_destroy(pool));
    return !(error < 1e-10);
}
