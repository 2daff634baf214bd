// MPI + OpenMP: integrates 4 / (1 + x^2). Each rank has more work than the one before, so the
// report names the last as the slowest.
#include <mpi.h>
#include <perf_helper.h>

#include <stdio.h>

enum { INTEGRATE = 1, REDUCE = 2, POINTS_PER_SHARE = 10000000 };

int main(int argc, char **argv) {
    int rank, ranks, provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    perf_initialize();
    perf_name_section(INTEGRATE, "integrate");
    perf_name_section(REDUCE, "reduce");

    long first = (long)rank * (rank + 1) / 2 * POINTS_PER_SHARE;
    long end = first + (rank + 1L) * POINTS_PER_SHARE;
    double width = 2.0 / ranks / (ranks + 1) / POINTS_PER_SHARE, part = 0, pi = 0;
    perf_start_team_section(INTEGRATE);
#pragma omp parallel for reduction(+ : part)
    for (long i = first; i < end; i++) {
        double x = ((double)i + 0.5) * width;
        part += 4 * width / (1 + x * x);
    }
    perf_stop_team_section(INTEGRATE);

    perf_start_section(REDUCE);
    MPI_Reduce(&part, &pi, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    perf_stop_section(REDUCE);

    if (rank == 0)
        printf("pi = %.6f\n", pi);
    perf_finalize();
    MPI_Finalize();
    return 0;
}
