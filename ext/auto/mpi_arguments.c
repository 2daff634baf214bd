// How many bytes an MPI call sent, and which ranks took part in it.
//
// We ask the MPI library, through its PMPI names, and only about arguments that a successful call
// has just used. Handles are pointers in Open MPI and ints in MPICH, and a word holds either.
#include "mpi_calls.h"

#include <stdlib.h>

typedef uintptr_t handle;

struct library {
    int (*type_size)(handle, int64_t *), (*is_initialized)(int *);
    int (*size)(handle, int *), (*rank)(handle, int *), (*is_inter)(handle, int *);
    int (*group)(handle, handle *), (*free_group)(handle *);
    int (*translate)(handle from, int count, const int *ranks, handle to, int *translated);
    handle (*type_from_fortran)(int), (*communicator_from_fortran)(int); // NULL in MPICH
    bool is_complete, is_open_mpi, is_mpich;
    // These differ between libraries. `world_size` is 0 where we do not know them.
    handle world;
    int world_size, null_process;
};

enum { RECENT_KEYS = 32, MOST_TRANSLATED_RANKS = 4096 };

// The world ranks that this process has met at one site.
struct ph_partners {
    struct ph_partners *next;
    const struct ph_site *site;
    int world_size;
    atomic_bool unknown, everyone;
    atomic_int translated_ranks;
    _Atomic uint64_t recent[RECENT_KEYS]; // what has been translated already
    _Atomic uint8_t bits[];
};

static struct ph_partners *_Atomic all_partners;
static atomic_uint freed_communicators; // A new communicator may get the handle of a freed one.

// The library.

static bool defines(const struct library *mpi, const char *name) {
    return ph_module_holds(ph_module_of(mpi->size), ph_function_beside(mpi->size, name));
}

static void find_world(struct library *mpi) {
    enum { MPICH_WORLD = 0x44000000, MPICH_NULL_PROCESS = -1 };
    enum { OPEN_MPI_FORTRAN_WORLD = 0, OPEN_MPI_NULL_PROCESS = -2 };
    int has_world = 0; // A program that uses only sessions has none.
    mpi->is_initialized(&has_world);
    mpi->is_open_mpi = defines(mpi, "ompi_mpi_comm_world") && mpi->communicator_from_fortran;
    mpi->is_mpich = defines(mpi, "MPIR_Dup_fn");
    if (!has_world || !(mpi->is_open_mpi || mpi->is_mpich))
        return;
    mpi->world =
        mpi->is_open_mpi ? mpi->communicator_from_fortran(OPEN_MPI_FORTRAN_WORLD) : MPICH_WORLD;
    mpi->null_process = mpi->is_open_mpi ? OPEN_MPI_NULL_PROCESS : MPICH_NULL_PROCESS;
    mpi->size(mpi->world, &mpi->world_size);
}

static const struct library *find_library(const void *function) {
    static const struct library incomplete;
    struct library *mpi = calloc(1, sizeof *mpi);
    if (!mpi)
        return &incomplete;
#define FIND(field, name) (mpi->field = ph_function_beside(function, "PMPI_" name))
    FIND(type_from_fortran, "Type_f2c");
    FIND(communicator_from_fortran, "Comm_f2c");
    mpi->is_complete = FIND(type_size, "Type_size_x") && FIND(is_initialized, "Initialized") &&
                       FIND(size, "Comm_size") && FIND(rank, "Comm_rank") &&
                       FIND(is_inter, "Comm_test_inter") && FIND(group, "Comm_group") &&
                       FIND(free_group, "Group_free") && FIND(translate, "Group_translate_ranks");
    if (mpi->is_complete)
        find_world(mpi);
    return mpi;
}

// One finished call.

struct finished_call {
    const struct library *mpi;
    const struct ph_mpi_call *call;
    const struct ph_mpi_spelling *spelling;
    const uintptr_t *arguments;
    handle communicator;
    bool is_world;
};

static int integer_at(const struct finished_call *done, int place) {
    uintptr_t argument = done->arguments[place - 1];
    return done->spelling->is_fortran ? *(const int *)argument : (int)argument;
}

static int64_t count_at(const struct finished_call *done, int place) {
    uintptr_t argument = done->arguments[place - 1];
    if (!done->spelling->has_large_counts)
        return integer_at(done, place);
    return done->spelling->is_fortran ? *(const int64_t *)argument : (int64_t)argument;
}

static handle handle_at(const struct finished_call *done, int place, handle (*from_fortran)(int)) {
    if (!done->spelling->is_fortran)
        return done->arguments[place - 1];
    int number = integer_at(done, place);
    return from_fortran ? from_fortran(number) : (unsigned)number;
}

static int ask(int (*question)(handle, int *), const struct finished_call *done) {
    int answer = 0;
    question(done->communicator, &answer);
    return answer;
}

// Bytes.

static void add_bytes(const struct finished_call *done) {
    const struct library *mpi = done->mpi;
    const struct ph_mpi_call *call = done->call;
    // MPI_IN_PLACE makes the other pair of count and datatype meaningless at the root.
    bool at_root = call->root && integer_at(done, call->root) == ask(mpi->rank, done);
    int place = at_root ? call->count_at_root : call->count;
    bool has_receiver = !call->destination || integer_at(done, call->destination) >= 0;
    int64_t count = has_receiver ? count_at(done, place) : 0, type_size = 0;
    if (count > 0)
        mpi->type_size(handle_at(done, place + 1, mpi->type_from_fortran), &type_size);
    if (call->count_is_for_each_rank)
        count *= ask(mpi->size, done);
    ph_core->add_total(PH_BYTES, count * type_size);
    ph_core->add_total(PH_SIZED_CALLS, 1);
}

// Partners.

static struct ph_partners *partners_of(struct ph_site *site, int world_size) {
    struct ph_partners *partners = site->partners, *none = NULL;
    if (partners || !(partners = calloc(1, sizeof *partners + world_size / 8 + 1)))
        return partners;
    partners->site = site;
    partners->world_size = world_size;
    if (!atomic_compare_exchange_strong(&site->partners, &none, partners)) {
        free(partners);
        return site->partners;
    }
    while (!atomic_compare_exchange_weak(&all_partners, &partners->next, partners))
        continue;
    return partners;
}

static bool has_partner(const struct ph_partners *partners, int rank) {
    return partners->everyone || partners->bits[rank / 8] >> rank % 8 & 1;
}

static void add_world_rank(struct ph_partners *partners, int rank) {
    if (rank < 0 || rank >= partners->world_size)
        partners->unknown = true;
    else if (!has_partner(partners, rank))
        partners->bits[rank / 8] |= 1 << rank % 8;
}

// Translating is slow in a large job, so a site remembers what it has done, and has a limit.
static void add_ranks(const struct finished_call *done, struct ph_partners *partners, int first,
                      int count) {
    const struct library *mpi = done->mpi;
    uint64_t key = (done->communicator << 32) + ((uint64_t)freed_communicators << 20) + first;
    for (int i = 0; i < RECENT_KEYS; i++)
        if (partners->recent[i] == key)
            return;
    int before = atomic_fetch_add(&partners->translated_ranks, count);
    if (before + count > MOST_TRANSLATED_RANKS) {
        partners->unknown = true;
        return;
    }
    partners->recent[before / count % RECENT_KEYS] = key;

    handle group = 0, world = 0;
    mpi->group(done->communicator, &group);
    mpi->group(mpi->world, &world);
    for (int rank = first, in_world = -1; rank < first + count; rank++) {
        mpi->translate(group, 1, &rank, world, &in_world);
        add_world_rank(partners, in_world);
    }
    mpi->free_group(&group);
    mpi->free_group(&world);
}

static void add_peer(const struct finished_call *done, struct ph_partners *partners, int place) {
    int rank = place ? integer_at(done, place) : done->mpi->null_process;
    if (rank == done->mpi->null_process)
        return;
    if (done->is_world || rank < 0) // MPI_ANY_SOURCE is negative.
        add_world_rank(partners, rank);
    else
        add_ranks(done, partners, rank, 1);
}

static void add_partners(const struct finished_call *done, struct ph_partners *partners) {
    if (done->call->destination || done->call->source) {
        add_peer(done, partners, done->call->destination);
        add_peer(done, partners, done->call->source);
    } else if (!partners->everyone) {
        int size = ask(done->mpi->size, done);
        if (size == partners->world_size)
            partners->everyone = true;
        else
            add_ranks(done, partners, 0, size);
    }
}

static bool has_succeeded(const struct finished_call *done, int result) {
    const int *error = (const int *)done->arguments[done->call->argument_count];
    return done->spelling->is_fortran ? !error || *error == 0 : result == 0;
}

void ph_mpi_examine(struct ph_binding *binding, struct ph_site *site, const uintptr_t *arguments,
                    int result) {
    const struct ph_mpi_call *call = binding->details;
    struct finished_call done = {
        .call = call, .spelling = (const void *)binding->wrapper, .arguments = arguments};
    if (call->frees_communicator)
        freed_communicators++;
    if (!call->argument_count || done.spelling->may_be_another_function ||
        !has_succeeded(&done, result))
        return;
    if (!binding->cache)
        binding->cache = find_library(binding->real);
    const struct library *mpi = done.mpi = binding->cache;
    bool knows_fortran_handles = mpi->is_open_mpi || mpi->is_mpich;
    if (!mpi->is_complete || (done.spelling->is_fortran && !knows_fortran_handles))
        return;

    bool is_inter = false; // Between two groups, counts and ranks mean other things.
    if (call->communicator) {
        done.communicator = handle_at(&done, call->communicator, mpi->communicator_from_fortran);
        handle significant = mpi->is_open_mpi ? done.communicator : (uint32_t)done.communicator;
        done.is_world = mpi->world_size && significant == mpi->world;
        is_inter = !done.is_world && ask(mpi->is_inter, &done);
    }
    if (call->count && (!is_inter || call->destination))
        add_bytes(&done);
    struct ph_partners *partners =
        call->communicator && mpi->world_size ? partners_of(site, mpi->world_size) : NULL;
    if (partners && is_inter)
        partners->unknown = true;
    else if (partners && !partners->unknown)
        add_partners(&done, partners);
}

// The log. A signal handler may write it, so this does without snprintf.

static char *append_number(char *text, int number) {
    if (number >= 10)
        text = append_number(text, number / 10);
    *text = (char)('0' + number % 10);
    return text + 1;
}

// Such as "0-3,8". Returns false if the list is empty or does not fit.
static bool list_partners(const struct ph_partners *partners, char *text, size_t size) {
    enum { LONGEST_RANGE = 24 };
    char *end = text;
    for (int rank = 0; rank < partners->world_size; rank++) {
        if (!has_partner(partners, rank))
            continue;
        if (end + LONGEST_RANGE > text + size)
            return false;
        int first = rank;
        while (rank + 1 < partners->world_size && has_partner(partners, rank + 1))
            rank++;
        if (end > text)
            *end++ = ',';
        end = append_number(end, first);
        if (rank > first) {
            *end++ = '-';
            end = append_number(end, rank);
        }
    }
    *end = '\0';
    return end > text;
}

void ph_partners_write(void) {
    static char list[2048];
    for (const struct ph_partners *each = all_partners; each; each = each->next)
        if (!each->unknown && list_partners(each, list, sizeof list))
            ph_core->log_line("partners=%s call=%s", list, each->site->name);
}
