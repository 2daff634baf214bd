// Stands in for an OpenMP runtime and an MPI library. Each function prints the library's NAME.
#include <stdio.h>

#ifndef NAME
#define NAME "unnamed"
#endif

#define DEFINE(function)                                                                           \
    void function(void) {                                                                          \
        printf("%s ", NAME);                                                                       \
    }

DEFINE(MPI_Barrier)
DEFINE(GOMP_barrier)
DEFINE(GOMP_parallel)
DEFINE(__kmpc_fork_call) // NOLINT(bugprone-reserved-identifier)
DEFINE(MPI_Comm_rank)    // which --auto does not intercept
