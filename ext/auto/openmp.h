// What the two ways of seeing parallel regions, gomp.c and ompt.c, know of each other.
#ifndef PH_AUTO_OPENMP_H
#define PH_AUTO_OPENMP_H

#include "core.h"

#include <stdatomic.h>

// LLVM's runtime has GCC's entry points too, so it reports regions that gomp.c already measures.
extern PER_THREAD bool ph_gomp_opening_region;

// Whether any region has come through GCC's entry points.
extern atomic_bool ph_gomp_used;

#endif
