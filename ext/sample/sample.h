// The parts of the sampler. A signal handler may call all of these. Unlike the rest of ext/, the
// sampler is linked into the library, and reads each thread's counters and call tree directly.
#pragma once

#include "session.h"

#include <ucontext.h>

enum { PH_MOST_RANGES = 512, PH_PATH_SIZE = 1024, PH_NUMBER_SIZE = 21 };

// code.c: a range of executable memory, and the file that it came from.
struct ph_code {
    uintptr_t start, end;
    uintptr_t bias; // what was added to the addresses in its file
    int index;
    uint32_t build; // as in ext/auto/sites.c
    long size, modified_ns;
    bool is_runtime; // Samples in such a library also record who called it.
    char link[64];   // its name in /proc/self/map_files, if that can tell when it is unloaded
    char path[PH_PATH_SIZE];
};

// NULL if the address is in no code, or if that cannot be found out just now.
const struct ph_code *ph_code_at(uintptr_t address);
const struct ph_code *ph_code_by_index(int index); // NULL past the last
void ph_code_after_fork(void);

// Writes a number and a terminator, and returns where the terminator is.
char *ph_put_number(char *text, uint64_t number, unsigned base);

// callers.c
struct ph_stack {
    uintptr_t low, high;
};
uintptr_t ph_interrupted_address(const ucontext_t *context);
// An address inside the call that led into a runtime library, or 0.
uintptr_t ph_find_caller(const ucontext_t *context, struct ph_stack stack);

// outside.c
void ph_outside_add_thread(const struct ph_thread *thread);
void ph_outside_remove_thread(const struct ph_thread *thread);
void ph_outside_write(uint64_t wall_ticks), ph_outside_end(void);

// table.c. Samples outside all sections have one of these in place of an id.
enum { PH_IN_SERIAL_CODE = -2, PH_IN_OTHER_THREAD = -3 };
bool ph_table_reset(void); // False without memory.
void ph_table_add(int section, uintptr_t address, const ucontext_t *context, struct ph_stack stack);
const char *ph_table_write(void); // Returns the list of builds that its lines refer to.
