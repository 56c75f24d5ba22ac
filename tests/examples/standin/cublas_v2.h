/* As much of cuBLAS as the Cholesky example calls. */
#ifndef STANDIN_CUBLAS_H
#define STANDIN_CUBLAS_H

typedef struct library_handle *cublasHandle_t;

typedef enum {
    CUBLAS_FILL_MODE_LOWER = 0
} cublasFillMode_t;

enum {
    CUBLAS_OP_N = 0,
    CUBLAS_OP_T = 1,
    CUBLAS_SIDE_RIGHT = 1,
    CUBLAS_DIAG_NON_UNIT = 0
};

int cublasCreate(cublasHandle_t *handle);
int cublasDestroy(cublasHandle_t handle);
int cublasSetStream(cublasHandle_t handle, void *stream);
int cublasDtrsm(cublasHandle_t handle, int side, cublasFillMode_t fill, int op, int diagonal, int m,
                int n, const double *alpha, const double *a, int lda, double *b, int ldb);
int cublasDsyrk(cublasHandle_t handle, cublasFillMode_t fill, int op, int n, int k,
                const double *alpha, const double *a, int lda, const double *beta, double *c,
                int ldc);
int cublasDgemm(cublasHandle_t handle, int op_a, int op_b, int m, int n, int k, const double *alpha,
                const double *a, int lda, const double *b, int ldb, const double *beta, double *c,
                int ldc);

#endif
