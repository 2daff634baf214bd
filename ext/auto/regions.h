// From the address of a parallel region to its section.
#ifndef PH_AUTO_REGIONS_H
#define PH_AUTO_REGIONS_H

#include "modules.h"

struct ph_origin {
    const void *address; // of the region's body, or else of the call that opens it
    // These help to name the region, and may be NULL.
    const void *caller;   // a return address in the function that has it
    const char *location; // as LLVM's compilers describe it
};

// -1 past the library's limit of names. Needs ph_auto_recording.
int ph_region_id(struct ph_module *module, const struct ph_origin *origin);

#endif
