// Fujitsu's markers. From serial code they cover the whole team; in a region, the calling thread.
#include "markers.h"

#include <stdio.h>

__attribute__((weak, visibility("default"))) int omp_in_parallel(void);

static bool in_parallel(void) {
    return omp_in_parallel && omp_in_parallel();
}

static void start(const char *name) {
    ph_by_name(in_parallel() ? perf_start_section : perf_start_team_section, name);
}

static void stop(const char *name) {
    ph_by_name(in_parallel() ? perf_stop_section : perf_stop_team_section, name);
}

static struct ph_marker_name numbered(const char *name, int number) {
    struct ph_marker_name whole;
    if (snprintf(whole.text, sizeof whole.text, "%s %d", name ? name : "", number) < 0)
        whole.text[0] = '\0';
    return whole;
}

#pragma GCC visibility push(default)

#include "fj_tool/fapp.h"
#include "fj_tool/fipp.h"
#include "fj_tool/fjcoll.h"

// Each marker for C, and then as a Fortran subroutine.
#define MARKERS(verb)                                                                              \
    void fapp_##verb(const char *name, int number, int level) {                                    \
        (void)level;                                                                               \
        verb(numbered(name, number).text);                                                         \
    }                                                                                              \
    void fapp_##verb##_(const char *name, const int *number, const int *level, int length) {       \
        fapp_##verb(ph_from_fortran(name, length).text, *number, *level);                          \
    }                                                                                              \
    void fipp_##verb(void) {                                                                       \
        verb("fipp");                                                                              \
    }                                                                                              \
    void fipp_##verb##_(void) {                                                                    \
        fipp_##verb();                                                                             \
    }                                                                                              \
    void verb##_collection(const char *name) {                                                     \
        verb(name);                                                                                \
    }                                                                                              \
    void verb##_collection_(const char *name, int length) {                                        \
        verb(ph_from_fortran(name, length).text);                                                  \
    }
MARKERS(start)
MARKERS(stop)

#pragma GCC visibility pop
