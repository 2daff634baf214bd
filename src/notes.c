#include "notes.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct ph_note *notes;
static _Atomic uint64_t misused[PH_PROBLEM_COUNT]; // 0, or bit 32 and the id.

static const char *const misuse_advice[PH_PROBLEM_COUNT] = {
    [PH_BAD_ID] = "is out of range, so the call was ignored. Use ids from 0 to 99.",
    [PH_BAD_NAME] = "keeps no name. Pass a string of at most 127 bytes.",
    [PH_NOT_STARTED] = "was stopped without a start, so the call was ignored. Start and stop a "
                       "section on the same thread.",
    [PH_LEFT_OPEN] = "was left open: its completed calls are kept, the last one is not. Stop "
                     "every section before its thread ends and before perf_finalize.",
    [PH_NO_TEAM] = "was not marked: team calls need serial code and an OpenMP runtime with "
                   "GOMP_parallel. Use perf_start_section inside the parallel region.",
    [PH_COUNTERS_LOST] = "lost its counters to another user of the PMU, so its counts are "
                         "withheld. Stop other profilers and monitors (on Fugaku: xospastop).",
    [PH_OTHER_CORE] = "ran partly where its counters do not, such as on another core type, so "
                      "its counts are withheld. Bind the program to one core type with taskset.",
    [PH_CLOSED] = "has no counts: the program closed the counters' file descriptors. Close "
                  "unknown descriptors before perf_initialize.",
};

const char *ph_problem_code(enum ph_problem problem) {
#define PH_CODE(symbol, code) code,
    static const char *const codes[] = {PH_PROBLEMS(PH_CODE)};
    return codes[problem];
}

bool ph_refuse(struct ph_verdict *verdict, enum ph_problem problem, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(verdict->reason, sizeof verdict->reason, format, arguments);
    va_end(arguments);
    verdict->problem = problem;
    return false;
}

void ph_note(enum ph_problem problem, const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0)
        return;

    struct ph_note **link = &notes;
    for (; *link; link = &(*link)->next) {
        if (strcmp((*link)->text, text) == 0) {
            (*link)->logged = false;
            free(text);
            return;
        }
    }
    dprintf(STDERR_FILENO, "perf_helper: [%s] %s\n", ph_problem_code(problem), text);
    *link = malloc(sizeof **link);
    if (*link)
        **link = (struct ph_note){.problem = problem, .text = text};
    else
        free(text);
}

struct ph_note *ph_notes(void) {
    return notes;
}

int ph_misuse(enum ph_problem problem, int id) {
    if (!atomic_load(&misused[problem]))
        atomic_store(&misused[problem], UINT64_C(1) << 32 | (uint32_t)id);
    return -1;
}

void ph_note_misuse(void) {
    for (int problem = 0; problem < PH_PROBLEM_COUNT; problem++) {
        uint64_t record = atomic_exchange(&misused[problem], 0);
        if (record)
            ph_note(problem, "Section %d %s", (int)(uint32_t)record, misuse_advice[problem]);
    }
}

void ph_notes_forget(void) {
    for (struct ph_note *note = notes; note; note = note->next)
        note->logged = true;
    for (int problem = 0; problem < PH_PROBLEM_COUNT; problem++)
        atomic_store(&misused[problem], 0);
}
