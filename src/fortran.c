// The procedures that perf_helper_mod.f90 declares.
#include "session.h"

// An id beyond int must stay invalid, not wrap into a real section.
static int narrow(int64_t id) {
    return id > INT_MAX ? INT_MAX : id < INT_MIN ? INT_MIN : (int)id;
}

static int trimmed(const char *padded, int length) {
    while (length > 0 && padded[length - 1] == ' ')
        length--;
    return length;
}

static void name_section(int id, const char *padded, int length) {
    char name[PH_NAME_SIZE + 1]; // One spare byte, so that a long name is still too long.
    snprintf(name, sizeof name, "%.*s", trimmed(padded, length), padded);
    perf_name_section(id, name);
}

// The section that was last found through a string at about this address.
static struct ph_section *_Atomic recent[1024];

static PH_COLD int look_up(const char *name, int length) {
    struct ph_section *_Atomic *slot = &recent[(uintptr_t)name % PH_COUNT(recent)];
    struct ph_section *section =
        ph_section_named(PH_MARKED, name, strnlen(name, trimmed(name, length)));
    if (section && *slot != section)
        *slot = section;
    return section ? section->id : -1;
}

// Compares four bytes at a time, which compilers do in line, and the last four first.
static inline int id_of(const char *name, int length) {
    const struct ph_section *section = recent[(uintptr_t)name % PH_COUNT(recent)];
    if (PH_UNLIKELY(!section || section->length != (size_t)length || length < 4))
        return look_up(name, length);
    for (long at = length - 4; at > 0; at -= 4)
        if (PH_UNLIKELY(memcmp(name + at, section->name + at, 4) != 0))
            return look_up(name, length);
    return memcmp(name, section->name, 4) == 0 ? section->id : look_up(name, length);
}

#pragma GCC visibility push(default)

// Routines with a string are not bind(c), so compilers add one underscore, none, or two (-ff2c).
// They pass its length as int or size_t, in a register whose low half is the same.
#define ALL_SPELLINGS(name)                                                                        \
    extern __typeof__(name##_)(name) __attribute__((alias(#name "_"))),                            \
        name##__ __attribute__((alias(#name "_")));

#define ALL_KINDS(verb)                                                                            \
    void perf_f_##verb##_i4(const int32_t *id) {                                                   \
        perf_##verb##_section(*id);                                                                \
    }                                                                                              \
    void perf_f_##verb##_i8(const int64_t *id) {                                                   \
        perf_##verb##_section(narrow(*id));                                                        \
    }                                                                                              \
    void perf_f_##verb##_named_(const char *name, int length) {                                    \
        perf_##verb##_section(id_of(name, length));                                                \
    }                                                                                              \
    ALL_SPELLINGS(perf_f_##verb##_named)
ALL_KINDS(start)
ALL_KINDS(stop)
ALL_KINDS(start_team)
ALL_KINDS(stop_team)

void perf_f_initialize(void) {
    perf_initialize();
}

int32_t perf_f_section_id_(const char *name, int length) {
    return id_of(name, length);
}

void perf_f_name_i4_(const int32_t *id, const char *name, int length) {
    name_section(*id, name, length);
}

void perf_f_name_i8_(const int64_t *id, const char *name, int length) {
    name_section(narrow(*id), name, length);
}

ALL_SPELLINGS(perf_f_section_id)
ALL_SPELLINGS(perf_f_name_i4)
ALL_SPELLINGS(perf_f_name_i8)

#pragma GCC visibility pop
