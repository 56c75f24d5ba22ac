/* A dot product over all ranks, whose bits do not depend on how many there are.
 *
 *     mpicc mpi_dot.c $(pkg-config --cflags --libs gpupool-mpi)
 *     mpiexec -n 3 ./a.out */
#include "check.h"

#include <gpupool_mpi.h>

enum {
    N = 1000003
};

static double x[N];
static double y[N];

int main(int argc, char **argv) {
    int threads;
    int rank;
    int ranks;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &threads);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);

    /* Each rank makes the whole vectors only so that it can check the answer. */
    for (size_t i = 0; i < N; i++) {
        x[i] = 1 / (double)(i + 1);
        y[i] = i % 2 ? -1 : 1;
    }
    const size_t first = (size_t)N * rank / ranks;
    const size_t count = ((size_t)N * (rank + 1) / ranks) - first;

    gpupool *pool;
    gpupool_result together;
    gpupool_result alone;
    require(!gpupool_mpi_create(MPI_COMM_WORLD, NULL, &pool), gpupool_mpi_last_error());
    require(!gpupool_mpi_reduce(
                MPI_COMM_WORLD, pool,
                GPUPOOL_REDUCTION(.op = GPUPOOL_DOT, .x = x + first, .y = y + first, .n = count),
                &together),
            gpupool_mpi_last_error());
    check(
        gpupool_reduce(pool, GPUPOOL_REDUCTION(.op = GPUPOOL_DOT, .x = x, .y = y, .n = N), &alone));
    printf("rank %d of %d, with %d GPU workers: %a\n", rank, ranks, gpupool_gpu_count(pool),
           together.value);
    require(together.value == alone.value, "the result depends on the ranks");

    check(gpupool_destroy(pool));
    MPI_Finalize();
    return 0;
}
