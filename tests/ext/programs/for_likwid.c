// Written for LIKWID. A region starts in one parallel block and stops in the next.
#include <likwid.h>

int main(void) {
    int event_count = 4, calls;
    double events[4], seconds;
    LIKWID_MARKER_INIT;
#pragma omp parallel
    {
        LIKWID_MARKER_THREADINIT;
        LIKWID_MARKER_REGISTER("whole");
        LIKWID_MARKER_START("whole");
    }
#pragma omp parallel
    {
        for (int step = 0; step < 3 * perfmon_getNumberOfGroups(); step++) {
            LIKWID_MARKER_START("step");
            LIKWID_MARKER_STOP("step");
        }
        LIKWID_MARKER_STOP("whole");
    }
    LIKWID_MARKER_GET("whole", &event_count, events, &seconds, &calls);
    LIKWID_MARKER_CLOSE;
    return event_count;
}
