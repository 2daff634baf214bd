// A plain loop. Its cause is -O0, and its cure -O2.
#include "planted.h"

int values[4096];

static void run(bool cured) {
    (void)cured;
#pragma omp parallel
    for (int step = 0; step < 60000; step++) {
#pragma omp for nowait
        for (int i = 0; i < 4096; i++)
            values[i] += (i ^ step) * 3;
    }
}
