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

enum { NAME_SIZE = 128, PLACE_SIZE = 96, PIECE_SIZE = 56, BUCKETS = 1021 };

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
static void describe_file(const char *path, uint32_t build) {
    struct stat file;
    if (stat(path, &file) != 0)
        return;
    intmax_t modified = (intmax_t)file.st_mtim.tv_sec * 1000000000 + file.st_mtim.tv_nsec;
    for (int number = 0; *path; number++) {
        char name[NAME_SIZE];
        int length = piece_length(path);
        snprintf(name, sizeof name, "omp-file:%" PRIu32 ":%jd:%jd:%" PRIu32 ":%d:%.*s", build,
                 (intmax_t)file.st_size, modified, (uint32_t)file.st_ino, number, length, path);
        ph_auto_add_time(ph_auto_section_id(name), 0);
        path += length;
    }
}

// What may name a region whose body has no symbol, or one that does not say whose it is.
static void describe_origin(const char *place, const struct ph_module *module,
                            const struct ph_origin *origin) {
    char name[NAME_SIZE], function[100];
    // Not every compiler fills in the location, so it must point into a module.
    if (ph_module_of(origin->location)->end &&
        sscanf(origin->location, ";%*[^;];%99[^;]", function) == 1 &&
        strcmp(function, "unknown") != 0) {
        if (snprintf(name, sizeof name, "omp-function:%s:%s", place, function) < NAME_SIZE)
            ph_auto_add_time(ph_auto_section_id(name), 0);
    }
    if (origin->caller && ph_module_of(origin->caller) == module) {
        snprintf(name, sizeof name, "omp-caller:%s:0x%" PRIxPTR, place,
                 (uintptr_t)origin->caller - module->bias);
        ph_auto_add_time(ph_auto_section_id(name), 0);
    }
}

static int name_region(struct ph_module *module, const struct ph_origin *origin) {
    char *path = ph_module_path(module);
    if (path && !atomic_exchange(&module->described, true))
        describe_file(path, module->build);

    const char *file_name = basename(path ? path : module->name);
    char place[PLACE_SIZE], name[NAME_SIZE];
    snprintf(place, sizeof place, "%" PRIu32 ":%.*s+0x%" PRIxPTR, module->build,
             piece_length(file_name), file_name, (uintptr_t)origin->address - module->bias);
    free(path);
    describe_origin(place, module, origin);
    snprintf(name, sizeof name, "omp-region:%s", place);
    return ph_auto_section_id(name);
}

int ph_region_id(struct ph_module *module, const struct ph_origin *origin) {
    const void *address = origin->address;
    struct region *_Atomic *bucket = &buckets[(uintptr_t)address % BUCKETS];
    for (const struct region *region = *bucket; region; region = region->next)
        if (region->address == address && region->module == module)
            return region->id;

    int saved = errno, id = name_region(module, origin);
    struct region *region = malloc(sizeof *region);
    if (region) {
        *region = (struct region){NULL, module, address, id};
        while (!atomic_compare_exchange_weak(bucket, &region->next, region))
            continue;
    }
    errno = saved;
    return id;
}
