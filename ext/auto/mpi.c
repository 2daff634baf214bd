// Times MPI calls without mpi.h, so that one build serves every MPI library.
//
// On AArch64 and x86-64 each integer or pointer argument fills one register or one word of the
// stack. The wrapper therefore passes on as many words as the longest call has, whatever they are.
#include "mpi_calls.h"

#include "other_threads.h"

#include <stdlib.h>

#define PARAMETERS                                                                                 \
    uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f, uintptr_t g,     \
        uintptr_t h, uintptr_t i, uintptr_t j, uintptr_t k, uintptr_t l, uintptr_t m, uintptr_t n, \
        uintptr_t o, uintptr_t p
#define ARGUMENTS a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p

// One MPI call may make others, as MPICH's Fortran calls do.
static PER_THREAD bool inside_mpi;

// A rank's time in MPI is not the sum of its threads' where their calls overlap.
static atomic_int threads_in_mpi;

static atomic_bool was_called;
static const char *spawned_world;

static uintptr_t timed_call(PARAMETERS) {
    struct ph_binding *binding = ph_called;
    uintptr_t (*real)(PARAMETERS) = binding->real;
    const struct ph_mpi_call *call = binding->details;
    // The instruction after the call may be another line's.
    struct ph_origin origin = {(char *)__builtin_return_address(0) - 1, .mpi_call = call->name};
    struct ph_site *site = !inside_mpi && ph_auto_recording() ? ph_site_of(&origin) : NULL;
    if (!site || !ph_auto_start(site->id))
        return real(ARGUMENTS);
    if (!was_called)
        was_called = true;
    if (call->ends_job) { // The launcher may answer with SIGKILL.
        ph_core->finish();
        return real(ARGUMENTS);
    }

    inside_mpi = true;
    bool overlaps = atomic_fetch_add_explicit(&threads_in_mpi, 1, memory_order_relaxed) > 0;
    uint64_t began = overlaps ? ph_ticks() : 0;
    ph_core->leave_out_counts(true);
    uintptr_t result = real(ARGUMENTS);
    ph_core->leave_out_counts(false);
    atomic_fetch_sub_explicit(&threads_in_mpi, 1, memory_order_relaxed);
    if (call->argument_count || call->frees_communicator)
        ph_mpi_examine(binding, site, (const uintptr_t[]){ARGUMENTS}, (int)result);
    if (overlaps)
        ph_core->add_total(PH_OVERLAP_TICKS, ph_ticks() - began);
    if (ph_core->is_recording())
        ph_core->stop(site->id);
    inside_mpi = false;
    return result;
}

bool ph_mpi_was_called(void) {
    return was_called;
}

// Spawned processes have a world of their own, whose ranks count from 0 again.
__attribute__((constructor)) static void find_spawned_world(void) {
    const char *flag = getenv("PMI_SPAWNED"), *name = getenv("PMIX_NAMESPACE");
    if (getenv("OMPI_PARENT_PORT") || (flag && strcmp(flag, "1") == 0))
        spawned_world = strdup(name ? name : "1");
}

const char *ph_mpi_spawned_world(void) {
    return spawned_world;
}

// The table of calls. In each macro, `n` is the number of arguments in C, and the others are
// positions of arguments.
#define SEND(n) .argument_count = (n), .count = 2, .destination = 4, .communicator = 6
#define RECEIVE(n, from, comm) .argument_count = (n), .source = (from), .communicator = (comm)
#define EXCHANGE(n, from, comm) RECEIVE(n, from, comm), .count = 2, .destination = 4
#define MEET(n, comm) .argument_count = (n), .communicator = (comm)
#define COMBINE(n, data, comm) MEET(n, comm), .count = (data)
#define TO_EACH(n, data, comm) COMBINE(n, data, comm), .count_is_for_each_rank = true
#define ROOTED(n, data, data_at_root, its_root)                                                    \
    COMBINE(n, data, (its_root) + 1), .count_at_root = (data_at_root), .root = (its_root)
#define TRANSFER(n, data) .argument_count = (n), .count = (data)

#define WRAPPER .wrapper.replacement = timed_call
static const struct ph_mpi_spelling plain_c = {WRAPPER},
                                    large_c = {WRAPPER, .has_large_counts = true},
                                    fortran = {WRAPPER, .is_fortran = true},
                                    large_fortran = {WRAPPER, .is_fortran = true,
                                                     .has_large_counts = true},
                                    bare_fortran = {WRAPPER, .may_be_another_function = true};

#define SPELLING(symbol, spelling, call) PH_INTERCEPT(symbol, &(spelling).wrapper, &call_##call)

// Fortran's bindings need their own wrappers, because most go straight to PMPI. Compilers spell
// those of mpif.h and `use mpi` in four ways. The others belong to `use mpi_f08`.
#define CALL(call, lower, upper, ...)                                                              \
    static const struct ph_mpi_call call_##call = {.name = "MPI_" #call, __VA_ARGS__};             \
    SPELLING(MPI_##call, plain_c, call)                                                            \
    SPELLING(MPI_##call##_c, large_c, call)                                                        \
    SPELLING(mpi_##lower##_, fortran, call)                                                        \
    SPELLING(mpi_##lower##__, fortran, call)                                                       \
    SPELLING(mpi_##lower, bare_fortran, call)                                                      \
    SPELLING(MPI_##upper, bare_fortran, call)                                                      \
    SPELLING(mpi_##lower##_f08_, fortran, call)                                                    \
    SPELLING(mpi_##lower##_f08ts_, fortran, call)                                                  \
    SPELLING(mpi_##lower##_c_f08ts_, large_fortran, call)                                          \
    SPELLING(mpi_##lower##_f08ts_large_, large_fortran, call)
#include "mpi_calls.def"

// Fortran's forms that return a C pointer, or take a large count and no buffer.
#define WINDOW(call, lower)                                                                        \
    SPELLING(mpi_##lower##_cptr_, fortran, call)                                                   \
    SPELLING(mpi_##lower##_cptr__, fortran, call)                                                  \
    SPELLING(mpi_##lower##_c_f08_, large_fortran, call)                                            \
    SPELLING(mpi_##lower##_f08_large_, large_fortran, call)
WINDOW(Win_allocate, win_allocate)
WINDOW(Win_allocate_shared, win_allocate_shared)
