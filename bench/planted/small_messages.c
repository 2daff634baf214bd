// Each value is reduced in a call of its own.
#include "planted.h"

static double values[400000];

static void run(bool cured) {
    const int count = sizeof values / sizeof *values, at_once = cured ? count : 1;
    for (int i = 0; i < count; i += at_once)
        MPI_Allreduce(MPI_IN_PLACE, &values[i], at_once, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}
