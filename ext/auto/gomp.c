// Stands in front of the calls that GCC emits for OpenMP, since libgomp has no tool interface.
#include "openmp.h"

#include <stddef.h>

PER_THREAD bool ph_gomp_opening_region;
atomic_bool ph_gomp_used;

typedef void body_function(void *);

// One execution of a region, shared by its team.
struct team {
    void *reductions; // GOMP_parallel_reductions reads the first word of the body's data.
    body_function *body;
    void *data;
    struct ph_module *module;
    int id;
    // The thread that opened it, known by the address of its `current`. Of its time from `began`,
    // all but its own body is waiting: for the team to start, and then to finish.
    const void *opener;
    bool measured;
    uint64_t began, in_body;
};

// One thread's part in it.
struct member {
    struct ph_module *module;
    bool measured, made_tasks;
};

static PER_THREAD struct member *current;

#define LOOPS_WITH_CHUNK(X)                                                                        \
    X(GOMP_parallel_loop_static)                                                                   \
    X(GOMP_parallel_loop_dynamic)                                                                  \
    X(GOMP_parallel_loop_guided)                                                                   \
    X(GOMP_parallel_loop_nonmonotonic_dynamic)                                                     \
    X(GOMP_parallel_loop_nonmonotonic_guided)
#define LOOPS_WITHOUT_CHUNK(X)                                                                     \
    X(GOMP_parallel_loop_runtime)                                                                  \
    X(GOMP_parallel_loop_nonmonotonic_runtime)                                                     \
    X(GOMP_parallel_loop_maybe_nonmonotonic_runtime)
#define OTHER_REGIONS(X) X(GOMP_parallel) X(GOMP_parallel_sections) X(GOMP_parallel_reductions)
#define BARRIERS(X)                                                                                \
    X(GOMP_barrier)                                                                                \
    X(GOMP_barrier_cancel)                                                                         \
    X(GOMP_loop_end)                                                                               \
    X(GOMP_loop_end_cancel)                                                                        \
    X(GOMP_sections_end)                                                                           \
    X(GOMP_sections_end_cancel)                                                                    \
    X(GOMP_single_copy_start)                                                                      \
    X(GOMP_single_copy_end)                                                                        \
    X(GOMP_workshare_task_reduction_unregister)
#define TASKS(X) X(GOMP_task) X(GOMP_taskloop) X(GOMP_taskloop_ull)
#define ENTRY_POINTS(X)                                                                            \
    LOOPS_WITH_CHUNK(X)                                                                            \
    LOOPS_WITHOUT_CHUNK(X) OTHER_REGIONS(X) BARRIERS(X) TASKS(X) X(omp_get_num_threads)

int omp_get_num_threads(void);

#define INDEX(name) INDEX_##name,
enum { ENTRY_POINTS(INDEX) ENTRY_POINT_COUNT };
_Static_assert((int)ENTRY_POINT_COUNT <= (int)PH_MOST_ENTRY_POINTS, "a module keeps each one");

static void *entry_point(struct ph_module *module, int index, const char *name) {
    if (!module->entry_points[index])
        module->entry_points[index] = ph_next_function(module->name, name);
    return module->entry_points[index];
}

#define REAL(module, name) ((__typeof__(name) *)entry_point(module, INDEX_##name, #name))
#define CALLER (current ? current->module : ph_module_of(__builtin_return_address(0)))

// These take one integer or pointer at most, and return one at most, so one form fits all.
typedef uintptr_t barrier_function(uintptr_t);

static uintptr_t wait_at(barrier_function *barrier, uintptr_t argument) {
    if (!barrier) // A weak reference found us in a program without OpenMP.
        return 0;
    if (!current || !current->measured)
        return barrier(argument);
    uint64_t began = ph_auto_now();
    uintptr_t result = barrier(argument);
    ph_auto_mark(PH_BARRIER, ph_auto_now() - began);
    return result;
}

#define DEFINE_BARRIER(name)                                                                       \
    EXPORTED uintptr_t name(uintptr_t argument) {                                                  \
        return wait_at(REAL(CALLER, name), argument);                                              \
    }
BARRIERS(DEFINE_BARRIER)

// Threads run tasks while they are at a barrier, so time there is then not known to be waiting.
// The longest form has eleven arguments, all integers or pointers.
#define DEFINE_TASK(name)                                                                          \
    EXPORTED void name(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e,            \
                       uintptr_t f, uintptr_t g, uintptr_t h, uintptr_t i, uintptr_t j,            \
                       uintptr_t k) {                                                              \
        if (current)                                                                               \
            current->made_tasks = true;                                                            \
        REAL(CALLER, name)(a, b, c, d, e, f, g, h, i, j, k);                                       \
    }
TASKS(DEFINE_TASK)

// The runtime's closing barrier is out of reach, so meet before it. This one runs the tasks that
// are left, and is the kind that lets threads through once the region is cancelled.
static void join(struct ph_module *module) {
    __typeof__(omp_get_num_threads) *team_size = REAL(module, omp_get_num_threads);
    if (team_size && team_size() > 1) // libgomp's barrier costs even one thread a system call.
        REAL(module, GOMP_barrier_cancel)(0);
}

// Runs on every thread of the team, in place of the region's body.
static void run_member(void *shared) {
    struct team *team = shared;
    bool opener = team->opener == &current;
    ph_gomp_opening_region = false;
    struct member self = {team->module, opener ? team->measured : ph_auto_start(team->id), false};
    struct member *outer = current;
    current = &self;
    uint64_t entered = opener ? ph_auto_now() : 0;
    team->body(team->data);
    uint64_t arrived = ph_auto_now();
    join(team->module);
    current = outer;
    if (self.measured && self.made_tasks)
        ph_auto_mark(PH_TASKS, 0);
    if (opener) {
        team->in_body = arrived - entered;
    } else if (self.measured) {
        ph_auto_mark(PH_JOIN, ph_auto_now() - arrived);
        ph_auto_stop(team->id);
    }
}

// Replaces the body and its data with ours, unless the region is not to be measured.
static void open_team(struct team *team, body_function **body, void **data, const void *caller) {
    *team = (struct team){.body = *body, .data = *data, .module = ph_module_of(*body)};
    if (!ph_auto_recording())
        return;
    if (!ph_gomp_used)
        ph_gomp_used = true;
    // The data are on the caller's stack. With none, this may be a tail call from another function.
    team->id = ph_region_id(team->module, &(struct ph_origin){*body, *data ? caller : NULL, NULL});
    team->opener = &current;
    team->measured = ph_auto_start(team->id);
    team->began = ph_auto_now();
    ph_gomp_opening_region = true;
    *body = run_member;
    *data = team;
}

static void close_team(const struct team *team) {
    if (!team->measured)
        return;
    ph_auto_mark(PH_JOIN, ph_auto_now() - team->began - team->in_body);
    ph_auto_stop(team->id);
}

EXPORTED void GOMP_parallel(body_function *body, void *data, unsigned threads, unsigned flags) {
    struct team team;
    open_team(&team, &body, &data, __builtin_return_address(0));
    __typeof__(GOMP_parallel) *real = REAL(team.module, GOMP_parallel);
    if (real)
        real(body, data, threads, flags);
    else // A weak reference found us in a program without OpenMP.
        body(data);
    close_team(&team);
}

EXPORTED void GOMP_parallel_sections(body_function *body, void *data, unsigned threads,
                                     unsigned count, unsigned flags) {
    struct team team;
    open_team(&team, &body, &data, __builtin_return_address(0));
    REAL(team.module, GOMP_parallel_sections)(body, data, threads, count, flags);
    close_team(&team);
}

EXPORTED unsigned GOMP_parallel_reductions(body_function *body, void *data, unsigned threads,
                                           unsigned flags) {
    struct team team;
    open_team(&team, &body, &data, __builtin_return_address(0));
    team.reductions = *(void **)team.data;
    unsigned size = REAL(team.module, GOMP_parallel_reductions)(body, data, threads, flags);
    close_team(&team);
    return size;
}

#define DEFINE_LOOP_WITH_CHUNK(name)                                                               \
    EXPORTED void name(body_function *body, void *data, unsigned threads, long start, long end,    \
                       long step, long chunk, unsigned flags) {                                    \
        struct team team;                                                                          \
        open_team(&team, &body, &data, __builtin_return_address(0));                               \
        REAL(team.module, name)(body, data, threads, start, end, step, chunk, flags);              \
        close_team(&team);                                                                         \
    }
LOOPS_WITH_CHUNK(DEFINE_LOOP_WITH_CHUNK)

#define DEFINE_LOOP_WITHOUT_CHUNK(name)                                                            \
    EXPORTED void name(body_function *body, void *data, unsigned threads, long start, long end,    \
                       long step, unsigned flags) {                                                \
        struct team team;                                                                          \
        open_team(&team, &body, &data, __builtin_return_address(0));                               \
        REAL(team.module, name)(body, data, threads, start, end, step, flags);                     \
        close_team(&team);                                                                         \
    }
LOOPS_WITHOUT_CHUNK(DEFINE_LOOP_WITHOUT_CHUNK)
