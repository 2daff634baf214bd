// All work is inside a critical section.
#include "planted.h"

static void run(bool cured) {
#pragma omp parallel for num_threads(2)
    for (int i = 0; i < 8; i++) {
        sleep_ms(cured ? 50 : 0);
#pragma omp critical
        sleep_ms(cured ? 0 : 50);
    }
}
