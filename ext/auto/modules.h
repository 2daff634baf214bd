// The program and its shared libraries: which one holds an address, and what it would have called.
#ifndef PH_AUTO_MODULES_H
#define PH_AUTO_MODULES_H

#include <stdatomic.h>
#include <stdint.h>

enum { PH_MOST_ENTRY_POINTS = 32 };

// Never freed, so that threads may hold one without a lock.
struct ph_module {
    struct ph_module *next;
    uintptr_t start, end; // of the segment with its code
    uintptr_t bias;       // what was added to the addresses in its file
    uint32_t build;       // the same for copies of its file, and for no other
    atomic_bool unloaded, described;
    // Of its own OpenMP runtime: a Python process may have several.
    void *_Atomic entry_points[PH_MOST_ENTRY_POINTS];
    void *_Atomic fork_call;
    char name[]; // as the dynamic linker has it; empty for the program
};

// Code that is in no module, as from a JIT compiler, gets one named "unknown".
struct ph_module *ph_module_of(const void *address);

// The absolute path of its file, or NULL. The caller frees it.
char *ph_module_path(const struct ph_module *module);

// The function that a call from the module of this name would reach without --auto, or NULL.
void *ph_next_function(const char *caller, const char *name);

#endif
