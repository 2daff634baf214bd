// The CPU time of threads that we never see, such as those of a threaded BLAS.
#pragma once

#include "core.h"

extern PER_THREAD bool ph_thread_is_known;
void ph_add_known_thread(void);

// Starts a region or an MPI call on this thread, which is known from then on. Returns whether the
// section must be stopped.
static inline bool ph_auto_start(int id) {
    if (!ph_thread_is_known)
        ph_add_known_thread();
    return id >= 0 && ph_core->start(id) == 0;
}

// What the process has used beside those threads and its main one. A signal handler may ask.
uint64_t ph_other_threads_cpu_ns(void);
