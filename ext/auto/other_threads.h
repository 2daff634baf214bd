// The CPU time of threads that we never see, such as those of a threaded BLAS.
#pragma once

#include "core.h"

extern PER_THREAD bool ph_thread_is_known;
void ph_add_known_thread(void);

// For a thread that enters a region or an MPI call.
static inline void ph_note_thread(void) {
    if (!ph_thread_is_known)
        ph_add_known_thread();
}

// What the process has used beside those threads and its main one. A signal handler may ask.
uint64_t ph_other_threads_cpu_ns(void);
