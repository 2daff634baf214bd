// usage: snapshots SECTIONS THREADS SECONDS
// Every thread meets each section once. Then the main thread marks one pair each millisecond.
#include "perf_helper.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

int main(int argc, char **argv) {
    if (argc != 4)
        return 2;
    long sections = strtol(argv[1], NULL, 10);
    time_t end = time(NULL) + strtol(argv[3], NULL, 10);
    perf_initialize();
#pragma omp parallel num_threads(strtol(argv[2], NULL, 10))
    for (long i = 0; i < sections; i++) {
        char name[32];
        snprintf(name, sizeof name, "kernel%ld", i);
        perf_start_section(perf_section_id(name));
        perf_stop_section(perf_section_id(name));
    }
    perf_start_section(1);
    while (time(NULL) < end) {
        perf_start_section(2);
        perf_stop_section(2);
        usleep(1000);
    }
    perf_stop_section(1);
    perf_finalize();
    return 0;
}
