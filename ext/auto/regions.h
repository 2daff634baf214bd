// From the address of a parallel region to its section.
#ifndef PH_AUTO_REGIONS_H
#define PH_AUTO_REGIONS_H

#include "modules.h"

// -1 past the library's limit of names. Needs ph_auto_recording. `caller` is an address in the
// function that opens the region, or NULL: it can name a region whose own symbol was stripped.
int ph_region_id(struct ph_module *module, const void *address, const void *caller);

#endif
