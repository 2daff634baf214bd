// Messages: each goes to stderr once per process, and into the log. Callers hold ph_lock.
#ifndef PH_NOTES_H
#define PH_NOTES_H

#include "bounds.h"

#include <stdbool.h>

// docs/messages.md explains each code.
#define PH_PROBLEMS(X)                                                                             \
    X(PH_OK, "counted")                                                                            \
    X(PH_UNKNOWN_EVENT, "unknown-event")                                                           \
    X(PH_NOT_ON_CORE, "not-on-core")                                                               \
    X(PH_BAD_CODE, "bad-code")                                                                     \
    X(PH_UNCONFIRMED, "unconfirmed")                                                               \
    X(PH_OVER_LIMIT, "over-limit")                                                                 \
    X(PH_NO_COUNTER, "no-counter")                                                                 \
    X(PH_COUNTERS_BUSY, "counters-busy")                                                           \
    X(PH_NO_PMU, "no-pmu")                                                                         \
    X(PH_MISSING_PMU, "missing-pmu")                                                               \
    X(PH_OTHER_RANK, "other-rank")                                                                 \
    X(PH_PARANOID, "paranoid")                                                                     \
    X(PH_FILTERED, "filtered")                                                                     \
    X(PH_REFUSED, "refused")                                                                       \
    X(PH_DESCRIPTORS, "descriptors")                                                               \
    X(PH_LOCKED_MEMORY, "locked-memory")                                                           \
    X(PH_NO_MEMORY, "no-memory")                                                                   \
    X(PH_COUNTERS_LOST, "counters-lost")                                                           \
    X(PH_OTHER_CORE, "other-core")                                                                 \
    X(PH_CLOSED, "descriptor-closed")                                                              \
    X(PH_BAD_ID, "bad-id")                                                                         \
    X(PH_BAD_NAME, "bad-name")                                                                     \
    X(PH_NOT_STARTED, "not-started")                                                               \
    X(PH_LEFT_OPEN, "left-open")                                                                   \
    X(PH_NO_TEAM, "no-team")                                                                       \
    X(PH_AFTER_FINALIZE, "after-finalize")                                                         \
    X(PH_NO_FINALIZE, "no-finalize")                                                               \
    X(PH_PAPI_EVENTS, "papi-events")                                                               \
    X(PH_OUTPUT, "output")                                                                         \
    X(PH_STRICT, "strict")

#define PH_SYMBOL(symbol, code) symbol,
enum ph_problem { PH_PROBLEMS(PH_SYMBOL) PH_PROBLEM_COUNT };

// Why an event is not counted, with the remedy.
struct ph_verdict {
    enum ph_problem problem;
    char reason[320];
};

struct ph_note {
    struct ph_note *next;
    enum ph_problem problem;
    bool logged;
    char *text;
};

const char *ph_problem_code(enum ph_problem problem);

// Fills in the verdict and returns false.
bool ph_refuse(struct ph_verdict *verdict, enum ph_problem problem, const char *format, ...)
    PH_PRINTF(3);

void ph_note(enum ph_problem problem, const char *format, ...) PH_PRINTF(2);
struct ph_note *ph_notes(void);

// For start and stop, which may neither lock nor print: keeps the first id and returns -1.
int ph_misuse(enum ph_problem problem, int id);
void ph_note_misuse(void);

// Keeps the messages so far out of the next log block.
void ph_notes_forget(void);

#endif
