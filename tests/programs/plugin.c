// A library that a driver loads: one team section around a parallel region with a section inside.
#include "perf_helper.h"

int work(void) {
    int result = perf_start_team_section(1);
#pragma omp parallel
    {
        perf_start_section(2);
        perf_stop_section(2);
    }
    return result + perf_stop_team_section(1);
}
