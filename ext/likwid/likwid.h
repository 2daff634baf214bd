/* The header by which older programs reach LIKWID's markers. This is not LIKWID's own. */
#ifndef LIKWID_H
#define LIKWID_H

#include "likwid-marker.h"

/* Programs loop over this to switch groups. A pass has one. */
static __inline__ int perfmon_getNumberOfGroups(void) {
    return 1;
}

#endif
