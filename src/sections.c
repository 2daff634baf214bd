// The sections of the process, by id and by name.
#include "session.h"

enum { NAME_BUCKETS = 4096, NAMED_IDS = 999999900 };

struct ph_section ph_sections[PH_NUMBERED];
static struct ph_section *_Atomic named[NAME_BUCKETS];
static atomic_bool name_refused;

void ph_sections_prepare(void) {
    for (int id = 1; id < PH_NUMBERED; id++) {
        ph_sections[id].id = id;
        ph_sections[id - 1].next = &ph_sections[id];
    }
}

struct ph_section *ph_section(int id) {
    if (id < PH_NUMBERED)
        return id < 0 ? NULL : &ph_sections[id];
    struct ph_section *section = named[id % NAME_BUCKETS];
    while (section && section->id != id)
        section = section->next_in_bucket;
    return section;
}

// The id follows from the name, so that every rank and pass gets the same.
static struct ph_section *find_name(enum ph_kind kind, const char *name, size_t length, int *id) {
    for (*id = PH_NUMBERED + (int)((ph_crc32(name, length) + kind) % NAMED_IDS);; ++*id) {
        struct ph_section *section = ph_section(*id);
        if (!section || (section->kind == kind && section->length == length &&
                         memcmp(section->name, name, length) == 0))
            return section;
    }
}

static struct ph_section *add_name(enum ph_kind kind, const char *name, size_t length, int id) {
    static struct ph_section *last = &ph_sections[PH_NUMBERED - 1];
    static struct ph_arena memory;
    static int count;
    struct ph_section *section = count < PH_NAMES ? ph_allocate(&memory, sizeof *section) : NULL;
    if (!section) {
        ph_say(count < PH_NAMES ? PH_NO_MEMORY : PH_TOO_MANY_NAMES, PH_NAMES);
        return NULL;
    }
    *section =
        (struct ph_section){.id = id, .length = length, .kind = kind, .time_only = kind >= PH_MPI};
    section->next_in_bucket = named[id % NAME_BUCKETS];
    memcpy(section->name, name, length);
    named[id % NAME_BUCKETS] = last->next = section;
    last = section;
    count++;
    return section;
}

struct ph_section *ph_section_named(enum ph_kind kind, const char *name, size_t length) {
    ph_prepare();
    int id;
    bool valid = length > 0 && length < PH_NAME_SIZE;
    struct ph_section *section = valid ? find_name(kind, name, length, &id) : NULL;
    if (section)
        return section;
    ph_lock();
    if (!valid)
        ph_say(PH_BAD_NAME);
    else if (!(section = find_name(kind, name, length, &id)))
        section = add_name(kind, name, length, id);
    ph_unlock();
    name_refused |= !section;
    return section;
}

// perf_section_id returns -1 for a bad name, with a message. Using that -1 needs no second message.
int ph_bad_id(int id) {
    return id == -1 && name_refused ? -1 : ph_say_later(PH_BAD_ID, id);
}

int ph_section_id(enum ph_kind kind, const char *name) {
    struct ph_section *section =
        ph_section_named(kind, name, name ? strnlen(name, PH_NAME_SIZE) : 0);
    return section ? section->id : -1;
}

int perf_section_id(const char *name) {
    return ph_section_id(PH_MARKED, name);
}

int perf_name_section(int id, const char *name) {
    ph_prepare();
    struct ph_section *section = ph_section(id);
    if (!section)
        return ph_bad_id(id);
    if (!name || strnlen(name, PH_NAME_SIZE) == PH_NAME_SIZE)
        return ph_say_later(PH_BAD_LABEL, id);
    ph_lock();
    bool too_late = ph_phase.state == PH_FINALIZED;
    bool differs = *name && *section->name && strcmp(name, section->name) != 0;
    if (too_late)
        ph_say(PH_AFTER_FINALIZE);
    else if (differs && !section->renamed)
        ph_say(PH_TWO_NAMES, id, section->name, name);
    section->renamed |= differs;
    if (!too_late && !section->length) // A name that made the id also identifies the section.
        memcpy(section->name, name, strlen(name) + 1);
    ph_unlock();
    return too_late ? -1 : 0;
}
