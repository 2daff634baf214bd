// Output is flushed after every line.
#include "planted.h"

static void run(bool cured) {
    FILE *file = tmpfile();
    short_region();
    for (int i = 0; i < 300000; i++) {
        fprintf(file, "%d\n", i);
        if (!cured)
            fflush(file);
    }
    fclose(file);
}
