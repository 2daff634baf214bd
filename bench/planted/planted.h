// Each program here has one planted cause of slowness, and is cured if it gets an argument.
// bench/advice.py runs them. Sleep stands for work wherever the cause does not need a CPU.
#include <omp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#ifdef WITH_MPI
#include <mpi.h>
#endif

static int rank;

static void run(bool cured);

static inline void sleep_ms(int milliseconds) {
    usleep(1000 * milliseconds);
}

static inline void compute(long steps) {
    for (volatile double sum = 0; steps > 0; steps--)
        sum += 1e-9;
}

// Something for --auto to find, in a program whose cause lies in serial code.
static inline void short_region(void) {
#pragma omp parallel
    sleep_ms(20);
}

int main(int argc, char **argv) {
#ifdef WITH_MPI
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
#endif
    double start = omp_get_wtime();
    run(argc > 1);
    if (rank == 0)
        printf("seconds: %f\n", omp_get_wtime() - start);
#ifdef WITH_MPI
    MPI_Finalize();
#endif
    return 0;
}
