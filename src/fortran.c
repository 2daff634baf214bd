// The procedures that perf_helper_mod.f90 declares.
#include "bounds.h"
#include "perf_helper.h"

#include <limits.h>
#include <stdint.h>
#include <stdio.h>

// An id beyond int must stay invalid, not wrap into a real section.
static int narrow(int64_t id) {
    return id > INT_MAX ? INT_MAX : id < INT_MIN ? INT_MIN : (int)id;
}

static void name_section(int id, const char *padded, int length) {
    while (length > 0 && padded[length - 1] == ' ')
        length--;
    char name[PH_NAME_SIZE + 1]; // One spare byte, so that a long name is still too long.
    snprintf(name, sizeof name, "%.*s", length, padded);
    perf_name_section(id, name);
}

#pragma GCC visibility push(default)

void perf_f_initialize(void) {
    perf_initialize();
}

#define BOTH_KINDS(verb)                                                                           \
    void perf_f_##verb##_i4(const int32_t *id) {                                                   \
        perf_##verb##_section(*id);                                                                \
    }                                                                                              \
    void perf_f_##verb##_i8(const int64_t *id) {                                                   \
        perf_##verb##_section(narrow(*id));                                                        \
    }
BOTH_KINDS(start)
BOTH_KINDS(stop)
BOTH_KINDS(start_team)
BOTH_KINDS(stop_team)

// Compilers pass the hidden length as int or size_t, in a register whose low half is the same.
void perf_f_name_i4_(const int32_t *id, const char *name, int length) {
    name_section(*id, name, length);
}

void perf_f_name_i8_(const int64_t *id, const char *name, int length) {
    name_section(narrow(*id), name, length);
}

#pragma GCC visibility pop
