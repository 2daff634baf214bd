// What set-up and tear-down cost. usage: startup THREADS, with PERF_OUTPUT=/dev/null
#include "perf_helper.h"

#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static double allocated(void) {
    char line[128] = "";
    FILE *status = fopen("/proc/self/smaps_rollup", "r");
    while (status && fgets(line, sizeof line, status) && strncmp(line, "Anonymous:", 10) != 0)
        ;
    if (status)
        fclose(status);
    return 1024 * strtod(line + 10, NULL);
}

static void on_every_thread(int measure) {
#pragma omp parallel
    if (measure) {
        perf_start_section(1);
        perf_stop_section(1);
    } else {
        void *volatile arena = malloc(1);
        free(arena);
    }
}

int main(int argc, char **argv) {
    int threads = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 1;
    omp_set_num_threads(threads);
    on_every_thread(0); // The runtime's own start-up is not ours.

    double before = allocated(), began = omp_get_wtime();
    perf_initialize();
    double initialized = omp_get_wtime();
    on_every_thread(1);
    double joined = omp_get_wtime(), bytes = allocated() - before, ending = omp_get_wtime();
    perf_finalize();
    printf("initialize=%f\nfirst_calls=%f\nfinalize=%f\nkib=%f\n", 1e6 * (initialized - began),
           1e6 * (joined - initialized), 1e6 * (omp_get_wtime() - ending), bytes / 1024 / threads);
    return 0;
}
