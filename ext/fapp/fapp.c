// Fujitsu's markers. From serial code they cover the whole team; in a region, the calling thread.
#include "markers.h"

#include <stdatomic.h>
#include <stdio.h>

__attribute__((weak, visibility("default"))) int omp_in_parallel(void);

static bool in_parallel(void) {
    return omp_in_parallel && omp_in_parallel();
}

// What this thread has started and not stopped: from serial code, and in parallel regions.
enum { MOST_RUNNING = 256 }; // The library nests no deeper.
static _Thread_local struct running { int count, ids[MOST_RUNNING]; } serial, parallel;

// Its place in the list, or else the count.
static int find(const struct running *running, int id) {
    int place = 0;
    while (place < running->count && running->ids[place] != id)
        place++;
    return place;
}

// fapp ignores a second start, which the library would take for recursion or a missed stop.
static void start(const char *name) {
    static atomic_flag said = ATOMIC_FLAG_INIT;
    struct running *running = in_parallel() ? &parallel : &serial;
    int id = perf_section_id(name);
    if (find(running, id) < running->count) {
        if (!atomic_flag_test_and_set(&said))
            fprintf(stderr,
                    "perf_helper: [fapp] \"%s\" was started while it ran. As in fapp, such a start "
                    "is ignored.\n",
                    name);
        return;
    }
    int result = running == &serial ? perf_start_team_section(id) : perf_start_section(id);
    if (result == 0 && running->count < MOST_RUNNING)
        running->ids[running->count++] = id;
}

static void forget(struct running *running, int id) {
    int place = find(running, id);
    if (place < running->count)
        running->ids[place] = running->ids[--running->count];
}

static void stop(const char *name) {
    int id = perf_section_id(name);
    forget(&serial, id);
    forget(&parallel, id);
    if (in_parallel())
        perf_stop_section(id);
    else
        perf_stop_team_section(id);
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
