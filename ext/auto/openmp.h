// What the two ways of seeing parallel regions, gomp.c and ompt.c, need to be told.
#ifndef PH_AUTO_OPENMP_H
#define PH_AUTO_OPENMP_H

#include "core.h"
#include "regions.h"

#include <stdatomic.h>

// LLVM's runtime has GCC's entry points too, so it reports regions that gomp.c already measures.
extern PER_THREAD bool ph_gomp_opening_region;

// Whether any region has come through GCC's entry points.
extern atomic_bool ph_gomp_used;

// From kmpc.c: the region that this thread is about to open. Whoever takes it clears its address.
extern PER_THREAD struct ph_origin ph_kmpc_origin;

#endif
