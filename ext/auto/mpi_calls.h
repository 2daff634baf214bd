// What mpi.c, which times MPI calls, shares with mpi_arguments.c, which reads their arguments.
#pragma once

#include "intercept.h"
#include "sites.h"

// Arguments are counted from 1, as in C's prototype. 0 means that the call has no such argument.
struct ph_mpi_call {
    const char *name;
    uint8_t argument_count;       // Fortran's error code follows them.
    uint8_t count, count_at_root; // of the data that this rank gives. Its datatype comes next.
    uint8_t destination, source, root, communicator;
    bool count_is_for_each_rank, frees_communicator, ends_job;
};

// How a symbol takes its arguments. Every MPI binding's wrapper is one of these.
struct ph_mpi_spelling {
    struct ph_wrapper wrapper;
    bool is_fortran, has_large_counts;
    bool may_be_another_function; // A program's own C function may be called mpi_send.
};

// After a call has returned `result`, adds its bytes to its section and its partners to its site.
void ph_mpi_examine(struct ph_binding *binding, struct ph_site *site, const uintptr_t *arguments,
                    int result);

// For the log. A signal handler may call these.
bool ph_mpi_was_called(void);
const char *ph_mpi_spawned_world(void); // NULL unless MPI_Comm_spawn started this process
void ph_partners_write(void);
