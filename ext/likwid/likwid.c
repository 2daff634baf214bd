// LIKWID's marker API. As there, a marker measures the thread that calls it.
#include "likwid-marker.h"
#include "markers.h"

#include <math.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>

static void explain_once(atomic_flag *said, const char *text) {
    if (!atomic_flag_test_and_set(said))
        fprintf(stderr, "perf_helper: [likwid] %s\n", text);
}

void likwid_markerInit(void) {
    perf_initialize();
}

void likwid_markerThreadInit(void) {
}

void likwid_markerClose(void) {
    perf_finalize();
}

int likwid_markerRegisterRegion(const char *tag) {
    return perf_section_id(tag) < 0 ? -1 : 0;
}

int likwid_markerStartRegion(const char *tag) {
    return ph_by_name(perf_start_section, tag);
}

int likwid_markerStopRegion(const char *tag) {
    return ph_by_name(perf_stop_section, tag);
}

int likwid_getProcessorId(void) {
    return sched_getcpu();
}

int likwid_pinThread(int cpu) {
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    return sched_setaffinity(0, sizeof only, &only) == 0;
}

// Threads that the caller starts later inherit its CPU.
int likwid_pinProcess(int cpu) {
    return likwid_pinThread(cpu);
}

void likwid_markerGetRegion(const char *tag, int *event_count, double *events, double *seconds,
                            int *calls) {
    (void)tag, (void)events;
    static atomic_flag said = ATOMIC_FLAG_INIT;
    explain_once(&said, "LIKWID_MARKER_GET gives the program no results. They are in the log.");
    if (event_count)
        *event_count = 0;
    if (seconds)
        *seconds = NAN;
    if (calls)
        *calls = 0;
}

int likwid_markerResetRegion(const char *tag) {
    (void)tag;
    static atomic_flag said = ATOMIC_FLAG_INIT;
    explain_once(&said, "LIKWID_MARKER_RESET drops nothing: the results include the calls before "
                        "it. Give warm-up calls a tag of their own.");
    return 0;
}

int likwid_markerWriteFile(const char *path) {
    (void)path;
    static atomic_flag said = ATOMIC_FLAG_INIT;
    explain_once(&said, "LIKWID_MARKER_WRITE_FILE writes nothing. PERF_OUTPUT names the log.");
    return 0;
}

void likwid_markerNextGroup(void) {
    static atomic_flag said = ATOMIC_FLAG_INIT;
    explain_once(&said, "LIKWID_MARKER_SWITCH does nothing: each pass counts one set of events.");
}

// The subroutines that likwid.f90 declares.
#pragma GCC visibility push(default)

#define WITHOUT_ARGUMENTS(subroutine, function)                                                    \
    void subroutine(void) {                                                                        \
        function();                                                                                \
    }
WITHOUT_ARGUMENTS(likwid_markerinit_, likwid_markerInit)
WITHOUT_ARGUMENTS(likwid_markerthreadinit_, likwid_markerThreadInit)
WITHOUT_ARGUMENTS(likwid_markerclose_, likwid_markerClose)
WITHOUT_ARGUMENTS(likwid_markernextgroup_, likwid_markerNextGroup)

#define WITH_TEXT(subroutine, function)                                                            \
    void subroutine(const char *text, int length) {                                                \
        function(ph_from_fortran(text, length).text);                                              \
    }
WITH_TEXT(likwid_markerregisterregion_, likwid_markerRegisterRegion)
WITH_TEXT(likwid_markerstartregion_, likwid_markerStartRegion)
WITH_TEXT(likwid_markerstopregion_, likwid_markerStopRegion)
WITH_TEXT(likwid_markerresetregion_, likwid_markerResetRegion)
WITH_TEXT(likwid_markerwritefile_, likwid_markerWriteFile)

void likwid_markergetregion_(const char *tag, int *event_count, double *events, double *seconds,
                             int *calls, int length) {
    likwid_markerGetRegion(ph_from_fortran(tag, length).text, event_count, events, seconds, calls);
}

#pragma GCC visibility pop
