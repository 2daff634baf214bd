// Both ranks have the same work in all, but each step has a slow one.
#include "planted.h"

static void run(bool cured) {
    for (int step = 0; step < 2; step++) {
        sleep_ms(cured ? 150 : rank == step ? 250 : 50);
        MPI_Barrier(MPI_COMM_WORLD);
    }
}
