// The log names a site by its file and offset, which address randomisation does not change. The
// analyzer looks up the function and line. docs/log-format.md gives the form of these lines.
#include "sites.h"

#include "core.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

enum { LONGEST_FILE_NAME = 56, BUCKETS = 1024 };

// A module's file. Its size and time tell the analyzer whether it has been rebuilt since.
struct ph_file {
    struct ph_file *next;
    const struct ph_module *module;
    uint32_t build; // the same for copies of the file, and for no other
    char *path;     // NULL if unknown
    long size, modified_ns;
};

static struct ph_file *_Atomic files;
static struct ph_site *_Atomic sites, *_Atomic buckets[BUCKETS];

// Hashes the start of each read-only segment. The first has the sizes of all, and the build id if
// the linker gave one.
static uint32_t hash_build(const struct ph_module *module) {
    enum { HASHED_BYTES = 4096 };
    uint32_t hash = PH_HASH_SEED;
    for (int i = 0; i < module->segment_count; i++) {
        const ElfW(Phdr) *segment = &module->segments[i];
        if (segment->p_type == PT_LOAD && (segment->p_flags & (PF_R | PF_W)) == PF_R)
            hash = ph_hash(hash, (const void *)(module->bias + segment->p_vaddr),
                           segment->p_filesz < HASHED_BYTES ? segment->p_filesz : HASHED_BYTES);
    }
    return hash;
}

// Two threads may add the same file or site at once, which does no harm.
static const struct ph_file *file_of(const struct ph_module *module) {
    struct ph_file *file = files;
    while (file && file->module != module)
        file = file->next;
    if (file || !(file = calloc(1, sizeof *file)))
        return file;
    file->module = module;
    file->build = hash_build(module);
    file->path = ph_module_path(module);
    struct stat status;
    if (file->path && stat(file->path, &status) == 0) {
        file->size = status.st_size;
        file->modified_ns = status.st_mtim.tv_sec * PH_SECOND + status.st_mtim.tv_nsec;
    }
    while (!atomic_compare_exchange_weak(&files, &file->next, file))
        continue;
    return file;
}

// A section's name is short, so a long file name is cut, but not inside a UTF-8 character.
static int kept_length(const char *file_name) {
    int length = (int)strnlen(file_name, LONGEST_FILE_NAME);
    while (length > 1 && (file_name[length] & 0xc0) == 0x80)
        length--;
    return length;
}

static uintptr_t offset_of(const struct ph_site *site) {
    return (uintptr_t)site->address - site->module->bias;
}

static void name_site(struct ph_site *site) {
    const char *file_name = ph_file_name(site->file->path ? site->file->path : site->module->name);
    snprintf(site->name, sizeof site->name, "%s%s%" PRIu32 ":%.*s+0x%" PRIxPTR,
             site->mpi_call ? site->mpi_call : "", site->mpi_call ? "@" : "", site->file->build,
             kept_length(file_name), file_name, offset_of(site));
    site->id = ph_core->section_id(site->mpi_call ? PH_MPI : PH_REGION, site->name);
}

// What may name a region whose body has no symbol, or one that does not say whose it is.
static void describe_origin(struct ph_site *site, const struct ph_origin *origin) {
    char function[256];
    // Not every compiler fills in the location, so it must point into a module.
    if (ph_module_of(origin->location)->end &&
        sscanf(origin->location, ";%*[^;];%255[^;]", function) == 1 &&
        strcmp(function, "unknown") != 0)
        site->function = strdup(function);
    if (ph_module_holds(site->module, origin->caller))
        site->caller_offset = (uintptr_t)origin->caller - site->module->bias;
}

static __attribute__((noinline)) struct ph_site *add_site(const struct ph_origin *origin,
                                                          struct ph_site *_Atomic *bucket) {
    int saved = errno;
    const struct ph_module *module = ph_module_of(origin->address);
    const struct ph_file *file = file_of(module);
    struct ph_site *site = file ? malloc(sizeof *site) : NULL;
    if (site) {
        *site = (struct ph_site){.address = origin->address,
                                 .mpi_call = origin->mpi_call,
                                 .module = module,
                                 .file = file};
        describe_origin(site, origin);
        name_site(site);
        while (!atomic_compare_exchange_weak(&sites, &site->next, site))
            continue;
        while (!atomic_compare_exchange_weak(bucket, &site->next_in_bucket, site))
            continue;
    }
    errno = saved;
    return site;
}

struct ph_site *ph_site_of(const struct ph_origin *origin) {
    struct ph_site *_Atomic *bucket = &buckets[(uintptr_t)origin->address / 16 % BUCKETS];
    for (struct ph_site *site = *bucket; site; site = site->next_in_bucket)
        if (site->address == origin->address && site->mpi_call == origin->mpi_call &&
            !site->module->unloaded)
            return site;
    return add_site(origin, bucket);
}

static void write_site(const struct ph_site *site) {
#define PLACE "region=%s module=%lu offset=0x%lx"
    const char *key = site->mpi_call ? strchr(site->name, '@') + 1 : site->name;
    unsigned long build = site->file->build, offset = offset_of(site), caller = site->caller_offset;
    if (caller && site->function)
        ph_core->log_line(PLACE " caller=0x%lx function=%s", key, build, offset, caller,
                          site->function);
    else if (caller)
        ph_core->log_line(PLACE " caller=0x%lx", key, build, offset, caller);
    else if (site->function)
        ph_core->log_line(PLACE " function=%s", key, build, offset, site->function);
    else
        ph_core->log_line(PLACE, key, build, offset);
}

void ph_sites_write(void) {
    for (const struct ph_file *file = files; file; file = file->next)
        if (file->size)
            ph_core->log_line("module=%lu size=%ld modified=%ld file=%s",
                              (unsigned long)file->build, file->size, file->modified_ns,
                              file->path);
    for (const struct ph_site *site = sites; site; site = site->next)
        write_site(site);
}
