// No OpenMP. Also compiled as C++.
#include <perf_helper.h>

int main(void) {
    int failed = perf_initialize() || perf_start_section(1) || perf_start_team_section(2) ||
                 perf_stop_team_section(2) || perf_stop_section(1);
    perf_finalize();
    return failed;
}
