// Rank 1 has five times the work of rank 0, which waits for it.
#include "planted.h"

static void run(bool cured) {
    for (int step = 0; step < 2; step++) {
        sleep_ms(cured ? 150 : 50 + 200 * rank);
        MPI_Barrier(MPI_COMM_WORLD);
    }
}
