// No markers. Thread t of three does 20 (t + 1) units in `uneven` and 3 x 30 in `even`.
#include "work.h"

#include <omp.h>

static void uneven(void) {
#pragma omp parallel num_threads(3)
    work(20L * (omp_get_thread_num() + 1));
}

static void even(void) {
#pragma omp parallel for num_threads(3)
    for (int i = 0; i < 6; i++)
        work(15);
}

int main(void) {
    work(50);
    for (int call = 0; call < 3; call++)
        even();
    uneven();
    return 0;
}
