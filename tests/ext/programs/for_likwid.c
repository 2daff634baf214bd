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

    // The rest of what marked programs take from LIKWID's header.
    NVMON_MARKER_START("gpu");
    ROCMON_MARKER_STOP("gpu");
    LIKWID_NVMARKER_CLOSE;
    int32_t cpu = likwid_getProcessorId();
    if (!likwid_pinThread(cpu) || likwid_getProcessorId() != cpu)
        return 1;
    if (likwid_pinProcess(-1) || errno != EINVAL)
        return 1;
    return event_count;
}
