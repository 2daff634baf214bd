#include "modules.h"

#include "core.h"

#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct ph_module *_Atomic modules;
static struct ph_module unknown = {.imports_bound = true, .name = "unknown"};
static atomic_ulong listings;

uintptr_t ph_module_value(const struct ph_module *module, long tag) {
    for (const ElfW(Dyn) *entry = module->dynamic; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

// glibc adds the bias to some of these addresses in place, and musl to none.
const void *ph_module_table(const struct ph_module *module, long tag) {
    uintptr_t address = ph_module_value(module, tag);
    return (const void *)(address && address < module->bias ? address + module->bias : address);
}

// The list of modules.

static bool needs(const struct ph_module *module, const char *path) {
    const char *strings = ph_module_table(module, DT_STRTAB);
    for (const ElfW(Dyn) *entry = module->dynamic; entry && entry->d_tag != DT_NULL; entry++) {
        bool names_library =
            entry->d_tag == DT_NEEDED || entry->d_tag == DT_FILTER || entry->d_tag == DT_AUXILIARY;
        if (names_library &&
            strcmp(ph_file_name(strings + entry->d_un.d_val), ph_file_name(path)) == 0)
            return true;
    }
    return false;
}

struct listing {
    unsigned long number;
    struct ph_module *latest_root;
};

// A dlopen loads its library first, and straight after it the dependencies that are missing.
static struct ph_module *find_root(struct ph_module *added, const struct listing *listing) {
    if (listing->number == 1)
        return NULL;
    for (struct ph_module *each = modules; each && listing->latest_root; each = each->next)
        if (each->root == listing->latest_root && each->last_listed >= listing->number &&
            needs(each, added->name))
            return listing->latest_root;
    return added;
}

static struct ph_module *add_module(const struct dl_phdr_info *loaded,
                                    const struct listing *listing) {
    size_t name_size = strlen(loaded->dlpi_name) + 1;
    struct ph_module *module = calloc(1, sizeof *module + name_size);
    if (!module)
        return NULL;
    memcpy(module->name, loaded->dlpi_name, name_size);
    module->bias = loaded->dlpi_addr;
    module->segments = loaded->dlpi_phdr;
    module->segment_count = loaded->dlpi_phnum;
    for (int i = 0; i < loaded->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &loaded->dlpi_phdr[i];
        uintptr_t start = module->bias + segment->p_vaddr;
        if (segment->p_type == PT_DYNAMIC)
            module->dynamic = (const void *)start;
        if (segment->p_type == PT_LOAD) { // They are in the order of their addresses.
            module->start = module->end ? module->start : start;
            module->end = start + segment->p_memsz;
        }
    }
    module->root = find_root(module, listing);
    module->last_listed = listings;
    while (!atomic_compare_exchange_weak(&modules, &module->next, module))
        continue;
    return module;
}

static bool is_same_module(const struct ph_module *module, const struct dl_phdr_info *loaded) {
    return module->segments == loaded->dlpi_phdr && module->bias == loaded->dlpi_addr &&
           !module->unloaded && strcmp(module->name, loaded->dlpi_name) == 0;
}

static int list_module(struct dl_phdr_info *loaded, size_t size, void *data) {
    (void)size;
    struct listing *listing = data;
    struct ph_module *module = modules;
    while (module && !is_same_module(module, loaded))
        module = module->next;
    if (!module)
        module = add_module(loaded, listing);
    if (module) {
        module->last_listed = listings;
        listing->latest_root = module->root;
    }
    return 0;
}

static int count_changes(struct dl_phdr_info *loaded, size_t size, void *count) {
    (void)size;
    *(unsigned long long *)count = loaded->dlpi_adds + loaded->dlpi_subs;
    return 1;
}

struct ph_module *ph_modules(void) {
    static atomic_ullong changes_seen;
    unsigned long long changes = 0;
    dl_iterate_phdr(count_changes, &changes);
    if (modules && changes == changes_seen)
        return modules;
    struct listing listing = {.number = ++listings};
    dl_iterate_phdr(list_module, &listing);
    for (struct ph_module *module = modules; module; module = module->next)
        if (module->last_listed < listing.number)
            module->unloaded = true;
    changes_seen = changes;
    return modules;
}

bool ph_is_loaded(const char *prefix) {
    const struct ph_module *module = modules;
    while (module && strncmp(ph_file_name(module->name), prefix, strlen(prefix)) != 0)
        module = module->next;
    return module;
}

static struct ph_module *find_address(struct ph_module *module, const void *address) {
    while (module && (module->unloaded || !ph_module_holds(module, address)))
        module = module->next;
    return module;
}

struct ph_module *ph_module_of(const void *address) {
    struct ph_module *module = find_address(modules, address);
    if (!module)
        module = find_address(ph_modules(), address);
    return module ? module : &unknown;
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

// Looking up functions.

// A reference to a version accepts a library that has no versions at all, but dlvsym does not.
static void *look_up(void *handle, const char *name, const char *version) {
    int saved = errno;
    void *function = dlsym(handle, name);
#ifdef __GLIBC__
    if (version && !(function && !ph_module_value(ph_module_of(function), DT_VERDEF)))
        function = dlvsym(handle, name, version);
#else
    (void)version;
#endif
    dlerror(); // Our failed searches are not the program's errors.
    if (function && ph_module_of(function) == ph_module_of(&unknown))
        function = NULL;
    errno = saved;
    return function;
}

void *ph_global_function(const char *name, const char *version) {
    return look_up(RTLD_NEXT, name, version);
}

void *ph_local_function(const struct ph_module *library, const char *name, const char *version) {
    int saved = errno;
    void *handle = library ? dlopen(library->name, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    void *function = handle ? look_up(handle, name, version) : NULL;
    if (handle)
        ph_real_dlclose(handle);
    dlerror();
    errno = saved;
    return function;
}

void *ph_function_beside(const void *neighbour, const char *name) {
    void *function = ph_local_function(ph_module_of(neighbour), name, NULL);
    return function ? function : ph_global_function(name, NULL);
}

int ph_real_dlclose(void *handle) {
    static int (*_Atomic next)(void *);
    if (!next)
        next = dlsym(RTLD_NEXT, "dlclose");
    return next(handle);
}
