// Both ranks have the same work in all, but each step has a slow one.
#include "planted.h"

static void run(bool cured) {
    // volatile keeps the compiler from copying the call, which would make several call sites.
    for (volatile int step = 0; step < 2; step++) {
        volatile int work = cured ? 150 : rank == step ? 250 : 50;
        sleep_ms(work);
        MPI_Barrier(MPI_COMM_WORLD);
    }
}
