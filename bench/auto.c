// The cost of one empty parallel region, barrier or MPI call, in the fastest of several batches.
// Usage: auto region|barrier|mpi
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

// Many short batches, so that some run undisturbed.
enum { ROUNDS = 400, CALLS = 50 };

// The shortest MPI call that there can be comes from auto_mpi.c, so that the wrapper is all.
int MPI_Barrier(int communicator);

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static void regions(void) {
    for (int call = 0; call < CALLS; call++) {
#pragma omp parallel
        __asm__ volatile("");
    }
}

static void barriers(void) {
#pragma omp parallel
    for (int call = 0; call < CALLS; call++) {
#pragma omp barrier
    }
}

static void mpi_calls(void) {
    for (int call = 0; call < CALLS; call++)
        MPI_Barrier(0);
}

// libgomp allocates a team of one thread anew for each region, and that takes hundreds of
// instructions more if the heap has holes. Fill them, so that both runs pay the same.
static void fill_heap(void) {
    static void *volatile kept;
    for (int block = 0; block < 20000; block++)
        kept = malloc(1);
    (void)kept;
}

int main(int count, char **arguments) {
    if (count != 2)
        return 2;
    void (*batch)(void) = strcmp(arguments[1], "region") == 0    ? regions
                          : strcmp(arguments[1], "barrier") == 0 ? barriers
                                                                 : mpi_calls;
    batch();
    fill_heap();
    double fastest = 1e300;
    for (int round = 0; round < ROUNDS; round++) {
        double began = now();
        batch();
        double took = now() - began;
        fastest = took < fastest ? took : fastest;
    }
    printf("ns=%f\n", fastest / CALLS);
    return 0;
}
