// The log names a region by its file and offset, which address randomisation does not change. The
// analyzer looks up the function and line. docs/auto.md gives the form of these names.
#include "regions.h"

#include "core.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { NAME_SIZE = 128, PLACE_SIZE = 96, PIECE_SIZE = 60, BUCKETS = 1021 };

struct region {
    struct region *next;
    const struct ph_module *module;
    const void *address;
    int id;
};

static struct region *_Atomic buckets[BUCKETS];

// The length of the text's first piece, which does not end inside a UTF-8 character.
static int piece_length(const char *text) {
    int length = (int)strnlen(text, PIECE_SIZE);
    while (length > 1 && (text[length] & 0xc0) == 0x80)
        length--;
    return length;
}

// Tells the analyzer where the file is, and how to know that it has not been rebuilt since.
static void describe_file(const char *path, const struct stat *file) {
    intmax_t modified = (intmax_t)file->st_mtim.tv_sec * 1000000000 + file->st_mtim.tv_nsec;
    for (int number = 0; *path; number++) {
        char name[NAME_SIZE];
        int length = piece_length(path);
        snprintf(name, sizeof name, "omp-file:%jd:%jd:%ju:%d:%.*s", (intmax_t)file->st_size,
                 modified, (uintmax_t)file->st_ino, number, length, path);
        ph_auto_add_time(ph_auto_section_id(name), 0);
        path += length;
    }
}

static int name_region(struct ph_module *module, const void *address, const void *caller) {
    const char *loaded_as = *module->name ? module->name : "/proc/self/exe";
    char *path = realpath(loaded_as, NULL);
    struct stat file = {0};
    if (stat(loaded_as, &file) == 0 && path && !atomic_exchange(&module->described, true))
        describe_file(path, &file);

    const char *file_name = basename(path ? path : loaded_as);
    char place[PLACE_SIZE], name[NAME_SIZE];
    snprintf(place, sizeof place, "%jd:%.*s+0x%" PRIxPTR, (intmax_t)file.st_size,
             piece_length(file_name), file_name, (uintptr_t)address - module->bias);
    free(path);
    if (caller && ph_module_of(caller) == module) {
        snprintf(name, sizeof name, "omp-caller:0x%" PRIxPTR ":%s",
                 (uintptr_t)caller - module->bias, place);
        ph_auto_add_time(ph_auto_section_id(name), 0);
    }
    snprintf(name, sizeof name, "omp-region:%s", place);
    return ph_auto_section_id(name);
}

int ph_region_id(struct ph_module *module, const void *address, const void *caller) {
    struct region *_Atomic *bucket = &buckets[(uintptr_t)address % BUCKETS];
    for (const struct region *region = *bucket; region; region = region->next)
        if (region->address == address && region->module == module)
            return region->id;

    int saved = errno, id = name_region(module, address, caller);
    struct region *region = malloc(sizeof *region);
    if (region) {
        *region = (struct region){NULL, module, address, id};
        while (!atomic_compare_exchange_weak(bucket, &region->next, region))
            continue;
    }
    errno = saved;
    return id;
}
