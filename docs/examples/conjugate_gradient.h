/* The solver's arithmetic, which the CPU and the GPU share. With fma spelled out, neither compiler
 * has a choice in how to round. */
#ifndef CONJUGATE_GRADIENT_H
#define CONJUGATE_GRADIENT_H

#include <math.h>
#include <stddef.h>

#ifdef __CUDACC__
#define ON_BOTH __host__ __device__
#else
#define ON_BOTH
#endif

#ifdef __cplusplus
extern "C" {
#endif

#define DIAGONAL 2.5 /* of the matrix A, which has -1 on either side of it */

/* One worker's share of out = factor x + y, or of out = A x if y is null. */
typedef struct step {
    double *out;
    const double *x;
    const double *y;
    const double *edges; /* the elements of x just before and just after this share */
    double factor;
    size_t n;
} step;

ON_BOTH static inline void step_element(const step *work, size_t i) {
    if (work->y) {
        work->out[i] = fma(work->factor, work->x[i], work->y[i]);
    } else {
        const double before = i > 0 ? work->x[i - 1] : work->edges[0];
        const double after = i + 1 < work->n ? work->x[i + 1] : work->edges[1];
        work->out[i] = fma(DIAGONAL, work->x[i], -(before + after));
    }
}

/* Returns a cudaError_t. */
int enqueue_step(const step *work, void *stream);

#ifdef __cplusplus
}
#endif

#endif
