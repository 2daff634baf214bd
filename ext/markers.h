// What the libraries for other tools' markers share.
#ifndef PH_MARKERS_H
#define PH_MARKERS_H

#include "extension.h"
#include "perf_helper.h"

#include <string.h>

// One byte more than the library takes, so that a name that was cut is still refused as too long.
struct ph_marker_name {
    char text[129];
};

// Copies a Fortran string without its trailing blanks. Compilers pass the hidden length as an int
// or a size_t; reading it as an int works for both.
static inline struct ph_marker_name ph_from_fortran(const char *padded, int length) {
    struct ph_marker_name name;
    size_t size = strnlen(padded, length > 0 ? (size_t)length : 0);
    while (size > 0 && padded[size - 1] == ' ')
        size--;
    if (size >= sizeof name.text)
        size = sizeof name.text - 1;
    memcpy(name.text, padded, size);
    name.text[size] = '\0';
    return name;
}

// Applies a start or stop call to the section of this name. The library explains a bad name.
static inline int ph_by_name(int (*call)(int id), const char *name) {
    int id = perf_section_id(name);
    return id < 0 ? -1 : call(id);
}

// Programs written for these tools never call perf_finalize, so its absence gets no message.
__attribute__((constructor)) static void ph_expect_exit(void) {
    perf_extension_2.expect_exit();
}

#endif
