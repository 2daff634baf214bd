// From the address of a parallel region or an MPI call to its section.
#pragma once

#include "modules.h"

enum { PH_SITE_NAME_SIZE = 128 };

struct ph_origin {
    const void *address;  // of the region's body, or else inside the instruction of the call
    const char *mpi_call; // such as "MPI_Send", or NULL for a region
    // These help to name a region, and may be NULL.
    const void *caller;   // a return address in the function that has it
    const char *location; // as LLVM's compilers describe it
};

struct ph_site {
    struct ph_site *next_in_bucket, *next;
    const void *address;
    const char *mpi_call;
    const struct ph_module *module;
    int id; // -1 past the library's limit of names
    struct ph_partners *_Atomic partners;
    // For the log.
    const struct ph_file *file;
    uintptr_t caller_offset;
    char *function;
    char name[PH_SITE_NAME_SIZE];
};

// Made on first use. NULL without memory. Needs ph_auto_recording.
struct ph_site *ph_site_of(const struct ph_origin *origin);

// Adds the `module` and `region` lines to the log.
void ph_sites_write(void);
