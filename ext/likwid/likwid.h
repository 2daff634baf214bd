/* Older programs include this for LIKWID's markers. This is not LIKWID's own. */
#ifndef LIKWID_H
#define LIKWID_H

#include "likwid-marker.h"

/* Programs loop over the event groups to switch between them. A pass counts one group. */
static __inline__ int perfmon_getNumberOfGroups(void) {
    return 1;
}

#endif
