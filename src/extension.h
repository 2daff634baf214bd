// What the libraries in ext/ may use beside perf_helper.h. Programs should not.
#pragma once

#include "clock.h"

#include <signal.h>
#include <stdbool.h>

// What a section measures. MPI calls and measuring are timed without reading counters.
enum ph_kind { PH_MARKED, PH_REGION, PH_MPI, PH_MEASURING };

// Totals that each call path keeps beside its time. totals.def lists them.
#define TOTAL(symbol, key, is_time) symbol,
enum ph_total {
#include "totals.def"
    PH_TOTALS
};
#undef TOTAL

struct ph_extension {
    void (*finish)(void);      // Writes the log and ends the measurement. The process may run on.
    void (*before_exit)(void); // Writes the log where _exit is called, even in a signal handler.
    void (*expect_exit)(void); // The program need not call perf_finalize.
    void (*after_sigaction)(int number, struct sigaction *previous); // See sigaction.c.

    // Measures the process until it exits, whatever perf_finalize the program calls.
    // `write_lines` adds lines to each block of the log, perhaps from a signal handler.
    void (*attach)(void (*write_lines)(void));
    // For `write_lines` alone. The format is that of ph_append, and each %s is percent-encoded.
    void (*log_line)(const char *format, ...) __attribute__((format(printf, 1, 2)));
    // A message for stderr and the report. It is given once. `code` must be a constant.
    void (*message)(const char *code, const char *text);

    // False once the log is written, and while the caller opens a region for a team call.
    bool (*is_recording)(void);
    int (*section_id)(enum ph_kind kind, const char *name);
    int (*start)(int id), (*stop)(int id);
    // These record a finished call inside the caller's innermost section, or add to its totals.
    void (*add_call)(int id, uint64_t ticks);
    void (*add_total)(enum ph_total total, uint64_t amount);

    // A background thread's sections are not children of the serial thread's. A worker calls
    // `set_background` with the `is_background` of the thread that opened its region.
    bool (*is_background)(void);
    void (*set_background)(bool background);
    // A row for the caller's counts outside all sections, and a bracket that keeps MPI out of it.
    void (*count_whole_thread)(void), (*leave_out_counts)(bool leaving_out);
    // For the opener of a region. In a library's constructor, a worker that had to look the runtime
    // up would wait for ever for the dynamic linker's lock.
    void (*find_openmp)(void);
};

// --auto may meet the static library of another release, so the name changes with the layout.
__attribute__((visibility("default"))) extern const struct ph_extension perf_extension_2;
