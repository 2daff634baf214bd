// Everything from one perf_initialize to its perf_finalize. Callers hold ph_lock.
#ifndef PH_SESSION_H
#define PH_SESSION_H

#include "threads.h"

#include <limits.h>
#include <sys/types.h>

struct ph_session {
    struct ph_cpu cpu;
    struct ph_events events;
    struct ph_threads threads;
    bool requested; // The user chose the events, so a refusal deserves a message.
    bool uncore;
    long rank;
    int team_size;
    pid_t forked_from;
    const char *wait_policy, *read_path;
    uint64_t pair_ns;
    char host[HOST_NAME_MAX + 1];
    char output[PATH_MAX]; // Empty for stdout.
    char names[PH_SECTIONS][PH_NAME_SIZE];
};

// Reads the environment and opens the host-wide events.
void ph_session_begin(struct ph_session *session);

// Opens the calling thread's group. NULL if memory ran out.
struct ph_thread *ph_session_join(struct ph_session *session, int number);

// Writes the log and frees everything.
void ph_session_end(struct ph_session *session, const struct ph_thread *caller);

#endif
