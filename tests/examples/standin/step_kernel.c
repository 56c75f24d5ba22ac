/* The conjugate-gradient example's kernel, on the stand-in. */
#include "conjugate_gradient.h"

#include <standin.h>

static void step_kernel(void *argument) {
    step *const work = argument;
    const size_t bytes = work->n * sizeof(double);
    work->out = standin_memory(work->out, bytes);
    work->x = standin_memory(work->x, bytes);
    if (work->y)
        work->y = standin_memory(work->y, bytes);
    else
        work->edges = standin_memory(work->edges, 2 * sizeof(double));
    for (size_t i = 0; i < work->n; i++)
        step_element(work, i);
}

int enqueue_step(const step *work, void *stream) {
    return standin_launch(stream, step_kernel, work, sizeof *work, 0);
}
