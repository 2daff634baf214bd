// Where the program runs: its CPU, its MPI launcher and its OpenMP runtime. The library links
// neither MPI nor OpenMP.
#pragma once

#include "system.h"

#include <glob.h>

#define PH_PMUS "bus/event_source/devices"

// One bit for each core, under the symbols that the data files use.
#define PART(symbol, implementer, part)
#define CORE(symbol, name, counters, code_bits) PH_INDEX_##symbol,
enum {
#include "cores.def"
    PH_CORES
};
_Static_assert(PH_CORES < 32, "a mask of cores is an int");
#undef CORE
#define CORE(symbol, name, counters, code_bits) symbol = 1 << PH_INDEX_##symbol,
enum {
#include "cores.def"
};
#undef CORE
#undef PART

enum ph_user_access {
    PH_ALLOWED,
    PH_NOT_ARM,
    PH_SYSCALL_CHOSEN,
    PH_OLD_KERNEL,
    PH_HETEROGENEOUS,
    PH_SYSCTL_OFF
};

struct ph_cpu {
    const char *name; // The platform if known, else the core.
    const char *core_name;
    unsigned core; // 0 if not Arm.
    uint32_t midr, pmu_type;
    int counters; // Programmable ones in the hardware. A virtual machine may get fewer.
    int code_bits, sve_bits;
    char pmu[64];                    // Empty if sysfs shows none.
    bool heterogeneous;              // Some cores belong to another PMU, as on big.LITTLE.
    enum ph_user_access user_access; // Whether user space may read the counters, or why not.
};

// Describes the core that the caller runs on.
void ph_cpu_identify(struct ph_cpu *cpu);

// Read a file, or its first line, truncated to the buffer. ph_read_file is async-signal-safe.
bool ph_read_file(char *text, size_t size, const char *path);
bool ph_read_line(char *line, size_t size, const char *path_format, ...) PH_PRINTF(3);
long ph_read_number(long fallback, const char *directory, const char *file);
const char *ph_sysfs(void); // "/sys", or the tree that PERF_SYSFS names.
bool ph_sysfs_glob(glob_t *matches, const char *pattern_format, ...) PH_PRINTF(2);
extern _Atomic long ph_own_bytes_read; // By the library, to be left out of the program's input.

// Steps through a list such as "0-7,32-35,59".
bool ph_next_range(const char **list, long *first, long *last);

// Each is -1 where the launcher does not say.
struct ph_launch {
    long rank, ranks, rank_on_host;
    const char *rank_variable;
};
struct ph_launch ph_launch(void);

// The rest is in openmp.c, and works without a runtime too.
extern int (*_Atomic ph_in_parallel)(void);
bool ph_has_openmp(void);
void ph_openmp_find(void);   // Not under the lock.
void ph_openmp_forget(void); // LLVM's runtime aborts if it is called while the process exits.

// The caller's slot in its teams: its thread number in the outermost, plus 65,536 times that in the
// next, and so on; `fallback` outside parallel regions. This also finds a runtime that was loaded
// late, so it must not be called under the lock.
enum { PH_NESTED_SLOTS = 1 << 16 };
long ph_openmp_slot(long fallback);

// From serial code, runs `work` on every thread of the next team.
bool ph_openmp_on_team(void (*work)(void *), void *data);
void ph_openmp_barrier(void);
