#include "modules.h"

#include "core.h"

#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct ph_module *_Atomic modules;
static struct ph_module unknown = {.name = "unknown"};

struct search {
    uintptr_t address;
    struct ph_module *found;
};

// FNV-1a over the start of each read-only segment. The first has the sizes of all, and the build
// id if the linker gave one.
static uint32_t hash_build(const struct dl_phdr_info *loaded) {
    enum { HASHED_BYTES = 4096 };
    uint32_t hash = 2166136261U;
    for (int i = 0; i < loaded->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &loaded->dlpi_phdr[i];
        if (segment->p_type != PT_LOAD || (segment->p_flags & (PF_R | PF_W)) != PF_R)
            continue;
        const uint8_t *bytes = (const uint8_t *)(loaded->dlpi_addr + segment->p_vaddr);
        for (size_t at = 0; at < segment->p_filesz && at < HASHED_BYTES; at++)
            hash = (hash ^ bytes[at]) * 16777619U;
    }
    return hash;
}

static int match_address(struct dl_phdr_info *loaded, size_t size, void *data) {
    (void)size;
    struct search *search = data;
    for (int i = 0; i < loaded->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &loaded->dlpi_phdr[i];
        uintptr_t start = loaded->dlpi_addr + segment->p_vaddr;
        if (segment->p_type != PT_LOAD || search->address - start >= segment->p_memsz)
            continue;
        size_t name_size = strlen(loaded->dlpi_name) + 1;
        search->found = calloc(1, sizeof *search->found + name_size);
        if (search->found) {
            search->found->start = start;
            search->found->end = start + segment->p_memsz;
            search->found->bias = loaded->dlpi_addr;
            search->found->build = hash_build(loaded);
            memcpy(search->found->name, loaded->dlpi_name, name_size);
        }
        return 1;
    }
    return 0;
}

// Two threads may add the same module at once, which does no harm.
struct ph_module *ph_module_of(const void *address) {
    struct search search = {(uintptr_t)address, NULL};
    for (struct ph_module *module = modules; module; module = module->next)
        if (module->start <= search.address && search.address < module->end && !module->unloaded)
            return module;
    dl_iterate_phdr(match_address, &search);
    if (!search.found)
        return &unknown;
    while (!atomic_compare_exchange_weak(&modules, &search.found->next, search.found))
        continue;
    return search.found;
}

// The kernel's, since the dynamic linker's may be relative to a folder that the program has left.
char *ph_module_path(const struct ph_module *module) {
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        return NULL;
    char *line = NULL, *path = NULL;
    for (size_t size = 0; !path && getline(&line, &size, maps) > 0;) {
        char *rest;
        uintptr_t start = strtoumax(line, &rest, 16), end = strtoumax(rest + 1, &rest, 16);
        const char *found = strchr(rest, '/');
        if (found && start <= module->start && module->start < end)
            path = strndup(found, strcspn(found, "\n"));
    }
    free(line);
    fclose(maps);
    return path;
}

static int real_dlclose(void *handle) {
    int (*next)(void *) = dlsym(RTLD_NEXT, "dlclose");
    return next(handle);
}

// The next library to be loaded may take the same addresses.
EXPORTED int dlclose(void *handle) {
    int result = real_dlclose(handle);
    Dl_info ignored;
    for (struct ph_module *module = modules; module; module = module->next)
        if (!module->unloaded && !dladdr((void *)module->start, &ignored))
            module->unloaded = true;
    return result;
}

// Searches a library and what it depends on, which RTLD_LOCAL hides from RTLD_NEXT.
static void *function_through(const char *library, const char *name) {
    void *handle = *library ? dlopen(library, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!handle)
        return NULL;
    void *function = dlsym(handle, name);
    real_dlclose(handle);
    return function && ph_module_of(function) != ph_module_of(real_dlclose) ? function : NULL;
}

struct numbered_library {
    int to_skip;
    char name[PATH_MAX];
};

static int copy_numbered_name(struct dl_phdr_info *loaded, size_t size, void *data) {
    (void)size;
    struct numbered_library *library = data;
    if (library->to_skip-- > 0)
        return 0;
    snprintf(library->name, sizeof library->name, "%s", loaded->dlpi_name);
    return 1;
}

// One at a time, because dlopen inside dl_iterate_phdr can deadlock.
static void *function_anywhere(const char *name) {
    void *function = NULL;
    for (int number = 0; !function; number++) {
        struct numbered_library library = {.to_skip = number};
        if (!dl_iterate_phdr(copy_numbered_name, &library))
            break;
        function = function_through(library.name, name);
    }
    return function;
}

void *ph_next_function(const char *caller, const char *name) {
    int saved = errno;
    void *function = dlsym(RTLD_NEXT, name);
    if (!function)
        function = function_through(caller, name);
    if (!function) // After a tail call, the return address is in the caller's caller.
        function = function_anywhere(name);
    dlerror(); // Our failed searches are not the program's errors.
    errno = saved;
    return function;
}
