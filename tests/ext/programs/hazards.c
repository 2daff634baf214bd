// Correct uses of OpenMP in which an added barrier or a late look-up would hang. Built as a
// library, it runs them while the dynamic linker holds its lock.
#include "work.h"

#include <omp.h>

// Thread 0 cancels before the others arrive or after, at a barrier or at the region's end.
static void cancel(int turn) {
#pragma omp parallel num_threads(3)
    {
        if (omp_get_thread_num() == 0) {
            sleep_ms(turn % 2);
#pragma omp cancel parallel
        }
        if (turn % 4 < 2) {
#pragma omp barrier
        }
    }
}

__attribute__((constructor)) static void on_loading(void) {
    for (int turn = 0; turn < 40; turn++)
        cancel(turn);
}
