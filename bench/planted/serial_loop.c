// A loop that could be parallel is not.
#include "planted.h"

static void run(bool cured) {
    short_region();
    if (!cured) {
        sleep_ms(400);
        return;
    }
#pragma omp parallel for num_threads(2)
    for (int i = 0; i < 2; i++)
        sleep_ms(200);
}
