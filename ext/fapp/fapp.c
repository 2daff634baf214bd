// Fujitsu's markers. From serial code they cover the whole team; in a region, the calling thread.
#include "markers.h"

#include <stdatomic.h>
#include <stdio.h>

__attribute__((weak, visibility("default"))) int omp_in_parallel(void);

static bool in_parallel(void) {
    return omp_in_parallel && omp_in_parallel();
}

enum { MOST_RUNNING = 256 }; // The library nests no deeper.
struct running {
    int count, ids[MOST_RUNNING];
};

// What this thread has started and not stopped: from serial code, and in parallel regions.
static _Thread_local struct running serial, parallel;

// The index of the id, or `count` if it is not running.
static int find(const struct running *running, int id) {
    int index = 0;
    while (index < running->count && running->ids[index] != id)
        index++;
    return index;
}

// fapp ignores a second start, which the library would take for recursion or a missed stop.
static void start(const char *name) {
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    struct running *running = in_parallel() ? &parallel : &serial;
    int id = perf_section_id(name);
    if (find(running, id) < running->count) {
        if (!atomic_flag_test_and_set(&warned))
            fprintf(stderr,
                    "perf_helper: [fapp] \"%s\" was started twice. As in fapp, the second start "
                    "is ignored.\n",
                    name);
        return;
    }
    int result = running == &serial ? perf_start_team_section(id) : perf_start_section(id);
    if (result == 0 && running->count < MOST_RUNNING)
        running->ids[running->count++] = id;
}

static void forget(struct running *running, int id) {
    int index = find(running, id);
    if (index < running->count)
        running->ids[index] = running->ids[--running->count];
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
    struct ph_marker_name joined;
    if (snprintf(joined.text, sizeof joined.text, "%s %d", name ? name : "", number) < 0)
        joined.text[0] = '\0';
    return joined;
}

#pragma GCC visibility push(default)

#include "fj_tool/fapp.h"
#include "fj_tool/fipp.h"
#include "fj_tool/fjcoll.h"

void fapp_start(const char *name, int number, int level) {
    (void)level;
    start(numbered(name, number).text);
}

void fapp_stop(const char *name, int number, int level) {
    (void)level;
    stop(numbered(name, number).text);
}

void fipp_start(void) {
    start("fipp");
}

void fipp_stop(void) {
    stop("fipp");
}

void start_collection(const char *name) {
    start(name);
}

void stop_collection(const char *name) {
    stop(name);
}

// The same as Fortran subroutines.
void fapp_start_(const char *name, const int *number, const int *level, int length) {
    fapp_start(ph_from_fortran(name, length).text, *number, *level);
}

void fapp_stop_(const char *name, const int *number, const int *level, int length) {
    fapp_stop(ph_from_fortran(name, length).text, *number, *level);
}

void fipp_start_(void) {
    fipp_start();
}

void fipp_stop_(void) {
    fipp_stop();
}

void start_collection_(const char *name, int length) {
    start(ph_from_fortran(name, length).text);
}

void stop_collection_(const char *name, int length) {
    stop(ph_from_fortran(name, length).text);
}

#pragma GCC visibility pop
