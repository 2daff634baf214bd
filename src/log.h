// The log: see docs/log-format.md. A signal handler may write it.
#ifndef PH_LOG_H
#define PH_LOG_H

#include "paths.h"

#include <limits.h>

// Everything from one perf_initialize to its perf_finalize.
struct ph_phase {
    struct ph_cpu cpu;
    struct ph_events events;
    struct ph_thread *threads; // Those with OpenMP thread numbers first, in their order.
    struct ph_launch launch;
    uint64_t process, first_process; // The second is the ancestor that loaded the library.
    pid_t pid, first_pid;
    int number, team_size;
    uint64_t began_ticks, began_ns, began_cpu_ns;
    long pair_ns;
    const char *wait_policy, *read_path;
    char run[PH_NAME_SIZE], pass[PH_NAME_SIZE], host[HOST_NAME_MAX + 1];
    char output[PATH_MAX];   // Empty for stdout.
    char snapshot[PATH_MAX]; // The file that PERF_FLUSH keeps.
};

// Why a block is written: one of these, or the number of the signal that ends the process.
enum { PH_SNAPSHOT = -1, PH_ORDERLY_END = 0 };

// Expands PERF_OUTPUT now, before the program can change its directory.
void ph_log_locate(struct ph_phase *phase);

// These need the lock, and every thread outside start and stop. They change no total.
struct ph_text ph_log_block(const struct ph_phase *phase, int occasion);
void ph_log_write(const struct ph_phase *phase, int occasion);

// Writes all of a block to a file that it then closes. Returns 0 or an errno.
int ph_log_save(int fd, const struct ph_text *block);

#endif
