// Thread 1 has five times the work of thread 0.
#include "planted.h"

static void run(bool cured) {
    for (int step = 0; step < 2; step++) {
#pragma omp parallel num_threads(2)
        sleep_ms(cured ? 150 : 50 + 200 * omp_get_thread_num());
    }
}
