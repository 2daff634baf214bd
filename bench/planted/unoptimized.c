// A plain loop. Its cause is -O0, and its cure -O2.
#include "planted.h"

// Each thread has its own, or false sharing would be a second cause.
_Thread_local int values[2048];

static void run(bool cured) {
    (void)cured;
#pragma omp parallel
    for (int step = 0; step < 60000; step++)
        for (int i = 0; i < 2048; i++)
            values[i] += (i ^ step) * 3;
}
