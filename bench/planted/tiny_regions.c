// A parallel region is opened for each short loop.
#include "planted.h"

static double values[400];

static void run(bool cured) {
    const int steps = 20000;
    if (cured) {
#pragma omp parallel for
        for (int i = 0; i < 400; i++)
            for (int step = 0; step < steps; step++)
                values[i] += step;
        return;
    }
    for (int step = 0; step < steps; step++) {
#pragma omp parallel for
        for (int i = 0; i < 400; i++)
            values[i] += step;
    }
}
