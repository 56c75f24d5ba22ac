/* As much of cuSOLVER as the Cholesky example calls. */
#ifndef STANDIN_CUSOLVER_H
#define STANDIN_CUSOLVER_H

#include "cublas_v2.h"

typedef struct library_handle *cusolverDnHandle_t;

#define cusolverDnCreate cublasCreate
#define cusolverDnDestroy cublasDestroy
#define cusolverDnSetStream cublasSetStream

int cusolverDnDpotrf_bufferSize(cusolverDnHandle_t handle, cublasFillMode_t fill, int n,
                                const double *a, int lda, int *size);
int cusolverDnDpotrf(cusolverDnHandle_t handle, cublasFillMode_t fill, int n, double *a, int lda,
                     double *workspace, int size, int *info);

#endif
