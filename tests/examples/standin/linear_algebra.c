/* Plain loops on the stand-in's streams, so that the Cholesky example's graph of jobs is tested on
 * several devices. They refuse every variant but the example's, on square tiles of TILE. */
#include "cusolverDn.h"

#include <math.h>
#include <standin.h>
#include <stdlib.h>

enum {
    REFUSED = 7
};

struct library_handle {
    void *stream;
};

typedef struct operands {
    const double *a;
    const double *b;
    double *c;
    int *info;
    bool lower_only;
} operands;

/* A tile's columns. A tile on another device gives null, and the test crashes. */
typedef double column[TILE];

static column *reach(const double *tile) {
    return standin_memory(tile, TILE * sizeof(column));
}

static void subtract_product(void *argument) {
    const operands *const given = argument;
    column *const a = reach(given->a);
    column *const b = reach(given->b);
    column *const c = reach(given->c);
    for (int j = 0; j < TILE; j++)
        for (int k = 0; k < TILE; k++)
            for (int i = given->lower_only ? j : 0; i < TILE; i++)
                c[j][i] -= a[k][i] * b[k][j];
}

/* Solves X A^T = C in place. With `lower_only`, A is C itself, which becomes its factor. */
static void solve(void *argument) {
    const operands *const given = argument;
    column *const a = reach(given->a);
    column *const c = reach(given->c);
    for (int j = 0; j < TILE; j++) {
        for (int i = given->lower_only ? j : 0; i < TILE; i++) {
            double rest = c[j][i];
            for (int k = 0; k < j; k++)
                rest -= c[k][i] * a[k][j];
            c[j][i] = given->lower_only && i == j ? sqrt(rest) : rest / a[j][j];
        }
    }
    if (given->info)
        *(int *)standin_memory(given->info, sizeof(int)) = isnan(c[TILE - 1][TILE - 1]);
}

static int launch(cublasHandle_t handle, bool supported, void (*kernel)(void *), operands given) {
    return supported ? standin_launch(handle->stream, kernel, &given, sizeof given, 0) : REFUSED;
}

static bool all_tile(int first, int second, int third) {
    return first == TILE && second == TILE && third == TILE;
}

int cublasCreate(cublasHandle_t *handle) {
    *handle = calloc(1, sizeof **handle);
    return *handle ? 0 : REFUSED;
}

int cublasDestroy(cublasHandle_t handle) {
    free(handle);
    return 0;
}

/* A handle that moved between streams would share its workspace between them. */
int cublasSetStream(cublasHandle_t handle, void *stream) {
    if (handle->stream && handle->stream != stream)
        return REFUSED;
    handle->stream = stream;
    return 0;
}

// NOLINTBEGIN(readability-non-const-parameter): the kernels write through these, later
int cublasDtrsm(cublasHandle_t handle, int side, cublasFillMode_t fill, int op, int diagonal, int m,
                int n, const double *alpha, const double *a, int lda, double *b, int ldb) {
    const bool supported = side == CUBLAS_SIDE_RIGHT && fill == CUBLAS_FILL_MODE_LOWER &&
                           op == CUBLAS_OP_T && diagonal == CUBLAS_DIAG_NON_UNIT && *alpha == 1 &&
                           all_tile(m, n, lda) && ldb == TILE;
    return launch(handle, supported, solve, (operands){.a = a, .c = b});
}

int cublasDsyrk(cublasHandle_t handle, cublasFillMode_t fill, int op, int n, int k,
                const double *alpha, const double *a, int lda, const double *beta, double *c,
                int ldc) {
    const bool supported = fill == CUBLAS_FILL_MODE_LOWER && op == CUBLAS_OP_N && *alpha == -1 &&
                           *beta == 1 && all_tile(n, k, lda) && ldc == TILE;
    return launch(handle, supported, subtract_product,
                  (operands){.a = a, .b = a, .c = c, .lower_only = true});
}

int cublasDgemm(cublasHandle_t handle, int op_a, int op_b, int m, int n, int k, const double *alpha,
                const double *a, int lda, const double *b, int ldb, const double *beta, double *c,
                int ldc) {
    const bool supported = op_a == CUBLAS_OP_N && op_b == CUBLAS_OP_T && *alpha == -1 &&
                           *beta == 1 && all_tile(m, n, k) && all_tile(lda, ldb, ldc);
    return launch(handle, supported, subtract_product, (operands){.a = a, .b = b, .c = c});
}

int cusolverDnDpotrf(cusolverDnHandle_t handle, cublasFillMode_t fill, int n, double *a, int lda,
                     double *workspace, int size, int *info) {
    const bool supported = fill == CUBLAS_FILL_MODE_LOWER && all_tile(n, lda, size) && workspace;
    return launch(handle, supported, solve,
                  (operands){.a = a, .c = a, .info = info, .lower_only = true});
}
// NOLINTEND(readability-non-const-parameter)

int cusolverDnDpotrf_bufferSize(cusolverDnHandle_t handle, cublasFillMode_t fill, int n,
                                const double *a, int lda, int *size) {
    (void)a;
    *size = TILE;
    return handle && fill == CUBLAS_FILL_MODE_LOWER && n == TILE && lda == TILE ? 0 : REFUSED;
}
