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
    bool alone;
    atomic_bool cancelled;
};

// One thread's part in it.
struct member {
    struct team *team;
    bool times_waits, made_tasks;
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
#define OTHER_CALLS(X) X(GOMP_cancel) X(omp_get_cancellation) X(omp_get_num_threads)
#define ENTRY_POINTS(X)                                                                            \
    LOOPS_WITH_CHUNK(X) LOOPS_WITHOUT_CHUNK(X) OTHER_REGIONS(X) BARRIERS(X) TASKS(X) OTHER_CALLS(X)

int omp_get_cancellation(void);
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
#define CALLER (current ? current->team->module : ph_module_of(__builtin_return_address(0)))

// In a library's constructor the opener holds the dynamic linker's lock, so a worker that looked a
// function up would wait for ever.
static void find_entry_points(struct ph_module *module) {
#define FIND(name) entry_point(module, INDEX_##name, #name);
    if (!module->entry_points[ENTRY_POINT_COUNT - 1]) {
        ENTRY_POINTS(FIND)
    }
}

// These take one integer or pointer at most, and return one at most, so one form fits all.
typedef uintptr_t barrier_function(uintptr_t);

static uintptr_t wait_at(barrier_function *barrier, uintptr_t argument) {
    if (!barrier) // A weak reference found us in a program without OpenMP.
        return 0;
    if (!current || !current->times_waits)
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

// The flag is set first, so that every thread that the cancellation releases sees it.
EXPORTED bool GOMP_cancel(int constructs, bool condition) {
    enum { PARALLEL = 1 };
    struct ph_module *module = CALLER;
    if (current && constructs & PARALLEL && condition && REAL(module, omp_get_cancellation)())
        current->team->cancelled = true;
    return REAL(module, GOMP_cancel)(constructs, condition);
}

// The runtime's closing barrier is out of reach, so meet before it. This one runs the tasks that
// are left, and is the kind that lets threads through when the region is cancelled. From then on
// no thread may enter it: libgomp hangs if a cancelled barrier counts a whole team.
static void join(const struct team *team) {
    if (!team->cancelled)
        REAL(team->module, GOMP_barrier_cancel)(0);
}

static bool is_alone(struct ph_module *module) {
    __typeof__(omp_get_num_threads) *team_size = REAL(module, omp_get_num_threads);
    return !team_size || team_size() == 1;
}

// Runs on every thread of the team, in place of the region's body.
static void run_member(void *shared) {
    struct team *team = shared;
    bool opener = team->opener == &current;
    ph_gomp_opening_region = false;
    bool alone = opener && is_alone(team->module);
    bool measured = opener ? team->measured : ph_auto_start(team->id);
    struct member self = {.team = team, .times_waits = measured && !alone};
    struct member *outer = current;
    current = &self;
    uint64_t entered = opener ? ph_auto_now() : 0;
    team->body(team->data);
    uint64_t arrived = ph_auto_now();
    if (!alone) // libgomp's barrier costs even one thread a system call.
        join(team);
    current = outer;
    if (self.times_waits && (self.made_tasks || team->cancelled))
        ph_auto_mark(PH_TASKS, 0);
    if (opener) {
        team->in_body = arrived - entered;
        team->alone = alone;
    } else if (measured) {
        ph_auto_mark(PH_JOIN, ph_auto_now() - arrived);
        ph_auto_stop(team->id);
    }
}

// Replaces the body and its data with ours, unless the region is not to be measured.
static void open_team(struct team *team, body_function **body, void **data, const void *caller) {
    *team = (struct team){.body = *body, .data = *data, .module = ph_module_of(*body)};
    bool recording = ph_auto_recording();
    if (!recording && !current) // A nested region must not be taken for the one around it.
        return;
    find_entry_points(team->module);
    if (!ph_gomp_used)
        ph_gomp_used = true;
    // The data are on the caller's stack. With none, this may be a tail call from another function.
    struct ph_origin origin = {*body, *data ? caller : NULL, NULL};
    team->id = recording ? ph_region_id(team->module, &origin) : -1;
    team->opener = &current;
    team->measured = ph_auto_open(team->id, &team->began);
    ph_gomp_opening_region = true;
    *body = run_member;
    *data = team;
}

static void close_team(const struct team *team) {
    if (!team->measured)
        return;
    ph_auto_mark(PH_JOIN, team->alone ? 0 : ph_auto_now() - team->began - team->in_body);
    ph_auto_close(team->id);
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
