// The cost of one empty parallel region, barrier or MPI call, in the fastest of several batches.
// Usage: auto region|barrier|mpi CALLS
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

// The shortest MPI call that there can be comes from auto_mpi.c, so that the wrapper is all.
int MPI_Barrier(int communicator);

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static void regions(long calls) {
    for (long call = 0; call < calls; call++) {
#pragma omp parallel
        __asm__ volatile("");
    }
}

static void barriers(long calls) {
#pragma omp parallel
    for (long call = 0; call < calls; call++) {
#pragma omp barrier
    }
}

static void mpi_calls(long calls) {
    for (long call = 0; call < calls; call++)
        MPI_Barrier(0);
}

int main(int count, char **arguments) {
    if (count != 3)
        return 2;
    void (*batch)(long) = strcmp(arguments[1], "region") == 0    ? regions
                          : strcmp(arguments[1], "barrier") == 0 ? barriers
                                                                 : mpi_calls;
    long calls = strtol(arguments[2], NULL, 10);
    double fastest = 1e300;
    for (int round = 0; round < 25; round++) {
        double began = now();
        batch(calls);
        double took = now() - began;
        fastest = took < fastest ? took : fastest;
    }
    printf("ns=%f\n", fastest / (double)calls);
    return 0;
}
