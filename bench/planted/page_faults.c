// Each step allocates and frees a large buffer.
#include "planted.h"

static void run(bool cured) {
    const long size = 40 << 20;
    volatile char *buffer = NULL;
    short_region();
    for (int step = 0; step < 16; step++) {
        if (!cured || step == 0) {
            free((void *)buffer);
            buffer = malloc(size);
        }
        for (long i = 0; i < size; i += 4096)
            buffer[i] = 1;
    }
}
