// Markers of its own, with regions before, inside and after them.
#include <perf_helper.h>

static void solve(void) {
#pragma omp parallel num_threads(2)
    {
        perf_start_section(3);
        perf_stop_section(3);
    }
}

static void early(void) {
#pragma omp parallel num_threads(2)
    __asm__ volatile("");
}

static void late(void) {
#pragma omp parallel num_threads(2)
    __asm__ volatile("");
}

int main(void) {
    early();
    int failed = perf_initialize();
    failed |= perf_start_section(1);
    solve();
    failed |= perf_stop_section(1);
    failed |= perf_start_team_section(2);
    solve();
    failed |= perf_stop_team_section(2);
    perf_finalize();
    late();
    return failed;
}
