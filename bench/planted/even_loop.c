// A balanced loop. Its cause and cure lie in how it is started.
#include "planted.h"

static void run(bool cured) {
    (void)cured;
    for (int step = 0; step < 50; step++) {
#pragma omp parallel for
        for (int i = 0; i < 64; i++)
            compute(60000);
    }
}
