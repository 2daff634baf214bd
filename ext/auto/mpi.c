// Times MPI calls without mpi.h, so that one build serves every MPI library.
//
// On AArch64 and x86-64 each integer or pointer argument fills one register or one word of the
// stack. A wrapper therefore passes on as many words as the longest call has, whatever they are.
#include "core.h"
#include "modules.h"

#define PARAMETERS                                                                                 \
    uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f, uintptr_t g,     \
        uintptr_t h, uintptr_t i, uintptr_t j, uintptr_t k, uintptr_t l, uintptr_t m
#define ARGUMENTS a, b, c, d, e, f, g, h, i, j, k, l, m

struct binding {
    const char *symbol, *section, *overlap_section;
    int (*_Atomic real)(PARAMETERS);
    atomic_int id; // 0 until its first call
};

// One MPI call may make others, as MPICH's Fortran calls do.
static PER_THREAD bool inside_mpi;

// A rank's time in MPI is not the sum of its threads' where their calls overlap.
static atomic_int threads_in_mpi;

// Not an argument, so that each of the many wrappers is only a store and a jump.
static PER_THREAD struct binding *called;

static __attribute__((noinline)) int timed_call(PARAMETERS) {
    struct binding *binding = called;
    if (!binding->real)
        binding->real = ph_next_function("", binding->symbol);
    if (!binding->real) // A weak reference found us in a program without MPI.
        return -1;
    if (inside_mpi || !ph_auto_recording())
        return binding->real(ARGUMENTS);
    if (!binding->id)
        binding->id = ph_auto_section_id(binding->section);

    inside_mpi = true;
    bool overlaps = atomic_fetch_add_explicit(&threads_in_mpi, 1, memory_order_relaxed) > 0;
    uint64_t began = ph_auto_now();
    int result = binding->real(ARGUMENTS);
    uint64_t nanoseconds = ph_auto_now() - began;
    atomic_fetch_sub_explicit(&threads_in_mpi, 1, memory_order_relaxed);
    ph_auto_add_time(binding->id, nanoseconds);
    if (overlaps)
        ph_auto_add_time(ph_auto_section_id(binding->overlap_section), nanoseconds);
    inside_mpi = false;
    return result;
}

#define WRAP(function, name)                                                                       \
    EXPORTED int function(PARAMETERS) {                                                            \
        static struct binding binding = {.symbol = #function,                                      \
                                         .section = "MPI_" #name,                                  \
                                         .overlap_section = "mpi-overlap:MPI_" #name};             \
        called = &binding;                                                                         \
        return timed_call(ARGUMENTS);                                                              \
    }

// Fortran's bindings need their own wrappers, because most go straight to PMPI. They are those of
// mpif.h and `use mpi`, of `use mpi_f08`, and of MPICH's `use mpi_f08` for calls with a buffer.
#define CALL(name, lower_case)                                                                     \
    WRAP(MPI_##name, name)                                                                         \
    WRAP(mpi_##lower_case##_, name)                                                                \
    WRAP(mpi_##lower_case##_f08_, name)                                                            \
    WRAP(mpi_##lower_case##_f08ts_, name)
#include "mpi_calls.def"
