// The program and its shared libraries: which one holds an address, and where it finds functions.
#pragma once

#include <link.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

// Never freed, so that threads may hold one without a lock.
struct ph_module {
    struct ph_module *next;
    uintptr_t start, end;
    uintptr_t bias; // what was added to the addresses in its file
    const ElfW(Phdr) * segments;
    int segment_count;
    const ElfW(Dyn) * dynamic;
    // The library whose dlopen brought it in, which may be itself. NULL if it came with the
    // program.
    struct ph_module *root;
    atomic_ulong last_listed;
    atomic_bool unloaded;
    atomic_bool imports_bound, started_ompt;
    struct ph_reference *_Atomic references; // to intercepted functions
    struct ph_runtime *_Atomic runtime;      // if it is an OpenMP runtime
    char name[];                             // as the dynamic linker has it; empty for the program
};

// Catches up with the dynamic linker, and returns every module that there has been, newest first.
struct ph_module *ph_modules(void);

// Whether the name of a library's file begins like this. A signal handler may ask.
bool ph_is_loaded(const char *prefix);

// Code that is in no module, as from a JIT compiler, gets one named "unknown", whose `end` is 0.
struct ph_module *ph_module_of(const void *address);

static inline bool ph_module_holds(const struct ph_module *module, const void *address) {
    return module->start <= (uintptr_t)address && (uintptr_t)address < module->end;
}

// An entry of its dynamic section, as a number or as a pointer. 0 or NULL if it is absent.
uintptr_t ph_module_value(const struct ph_module *module, long tag);
const void *ph_module_table(const struct ph_module *module, long tag);

// The absolute path of its file, or NULL. The caller frees it.
char *ph_module_path(const struct ph_module *module);

// These give NULL, and never a function of ours, if they find nothing. `version` may be NULL.
// They take the dynamic linker's lock.
void *ph_global_function(const char *name, const char *version);
// Searches a library and its dependencies. The library must be a root, or have run its
// constructors.
void *ph_local_function(const struct ph_module *library, const char *name, const char *version);
// Searches the library that has the function `neighbour`, and then the global ones.
void *ph_function_beside(const void *neighbour, const char *name);

int ph_real_dlclose(void *handle);

// Not basename, which musl's string.h lacks, and whose POSIX form may change its argument.
static inline const char *ph_file_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}
