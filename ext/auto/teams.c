// Measures the regions of GCC's and Fujitsu's compilers, whose runtimes need have no tool
// interface. We intercept the call that opens a region, and give the runtime a body of our own.
#include "intercept.h"
#include "regions.h"
#include "sites.h"

#include <stdlib.h>

// All of these take only integers and pointers, so one type with the most arguments fits each kind.
typedef uintptr_t word;
typedef void body_function(void *data, word, word, word, word);
typedef word open_function(body_function *body, void *data, word, word, word, word, word, word);
typedef word wait_function(word, word, word, word);

// The other functions that we need from the runtime that opens a region. Any may be NULL.
struct ph_runtime {
    int (*team_size)(void), (*cancellation_is_on)(void);
    bool (*cancellable_barrier)(void);
    bool has_llvm_barriers;
};

// One execution of a region, shared by its team.
struct team {
    void *reductions; // GOMP_parallel_reductions reads the first word of the body's data.
    body_function *body;
    void *data;
    const struct ph_runtime *runtime;
    int id;
    bool is_fujitsu, background, measured, alone;
    atomic_bool cancelled;
    const void *opener; // the thread that opened it, known by the address of its `current`
    uint64_t opener_ticks_in_body;
};

// One thread's part in it.
struct member {
    struct team *team;
    int depth; // ph_region_depth in the body. It is more inside a nested region that OMPT measures.
    bool times_waits, is_waiting, made_tasks;
};

static PER_THREAD struct member *current;

// Kept for each library: in a constructor the opener holds the dynamic linker's lock, so a worker
// that looked a function up would wait for ever.
static const struct ph_runtime *find_runtime(const void *function) {
    static const struct ph_runtime unknown;
    struct ph_module *library = ph_module_of(function);
    struct ph_runtime *runtime = library->runtime;
    if (runtime || !(runtime = malloc(sizeof *runtime)))
        return runtime ? runtime : &unknown;
    runtime->team_size = ph_function_beside(function, "omp_get_num_threads");
    runtime->cancellation_is_on = ph_function_beside(function, "omp_get_cancellation");
    runtime->cancellable_barrier = ph_function_beside(function, "GOMP_barrier_cancel");
    runtime->has_llvm_barriers = ph_function_beside(function, "__kmpc_barrier");
    library->runtime = runtime;
    return runtime;
}

// Regions.

// We cannot time the runtime's closing barrier, so we add one before it. Ours runs the tasks
// that are left, and is the kind that lets threads through when the region is cancelled. From then
// on no thread may enter it: libgomp hangs if a cancelled barrier counts a whole team.
static void meet_team(struct member *self) {
    self->is_waiting = true;
    if (!self->team->cancelled)
        self->team->runtime->cancellable_barrier();
}

static __attribute__((noinline)) void run_in_team(struct team *team, word a, word b, word c,
                                                  word d) {
    const struct ph_runtime *runtime = team->runtime;
    bool opener = team->opener == &current;
    bool measured = opener ? team->measured : ph_worker_start(team->id, team->background);
    struct member self = {team, ph_region_depth, .times_waits = measured};
    struct member *outer = current;
    current = &self;
    uint64_t entered = opener ? ph_ticks() : 0;
    team->body(team->data, a, b, c, d);
    uint64_t arrived = ph_ticks();
    if (measured && !opener)
        ph_worker_arrive(arrived);
    bool meets = !team->is_fujitsu && runtime->cancellable_barrier;
    if (meets)
        meet_team(&self);
    current = outer;
    if (!measured)
        return;

    bool sees_barriers = !team->is_fujitsu || runtime->has_llvm_barriers;
    if (self.made_tasks || team->cancelled || !sees_barriers)
        ph_core->add_total(PH_TASKS, 1);
    if (opener) {
        team->opener_ticks_in_body = arrived - entered;
        return;
    }
    if (meets)
        ph_add_barrier_wait(ph_ticks() - arrived);
    else
        ph_core->add_total(PH_LEFT_EARLY, 1);
    ph_worker_stop(team->id);
}

// Runs on every thread of the team, in place of the region's body.
static void run_member(void *shared, word a, word b, word c, word d) {
    struct team *team = shared;
    ph_opening_team = false;
    if (!team->runtime->team_size || team->runtime->team_size() > 1) {
        run_in_team(team, a, b, c, d);
        return;
    }
    // One thread waits for nobody, and libgomp's barrier would cost it a system call.
    struct member self = {.team = team}, *outer = current;
    current = &self;
    team->body(team->data, a, b, c, d);
    team->alone = true;
    current = outer;
}

// The `details` of a binding.
static const struct form {
    bool is_fujitsu, has_reductions;
} gcc = {0}, gcc_reductions = {.has_reductions = true}, fujitsu = {.is_fujitsu = true};

static word open_region(body_function *body, void *data, word a, word b, word c, word d, word e,
                        word f) {
    struct ph_binding *binding = ph_called;
    open_function *real = binding->real;
    const struct form *form = binding->details;
    bool recording = ph_auto_recording();
    if (!recording && !current) // A nested region must not be taken for the one around it.
        return real(body, data, a, b, c, d, e, f);
    if (!binding->cache)
        binding->cache = find_runtime(real);

    // The data are on the caller's stack. With none, this may be a tail call from another function.
    struct ph_origin origin = {body, .caller = data ? __builtin_return_address(0) : NULL};
    const struct ph_site *site = recording ? ph_site_of(&origin) : NULL;
    struct team team = {.reductions = form->has_reductions && data ? *(void **)data : NULL,
                        .body = body,
                        .data = data,
                        .runtime = binding->cache,
                        .id = site ? site->id : -1,
                        .is_fujitsu = form->is_fujitsu,
                        .opener = &current};
    uint64_t began;
    team.measured = ph_region_open(team.id, &began);
    team.background = ph_core->is_background();
    ph_opening_team = true;
    word result = real(run_member, &team, a, b, c, d, e, f);
    if (team.measured) {
        // All but the opener's own body is waiting: for the team to start, and then to finish.
        uint64_t ended = ph_ticks();
        if (!team.alone)
            ph_add_barrier_wait(ended - began - team.opener_ticks_in_body);
        ph_region_close(team.id, ended);
    }
    return result;
}

// The library's own team calls always find our GOMP_parallel, whatever runtime the program has.
static void open_without_libgomp(body_function *body, void *data) {
    open_function *open = ph_global_function("__jwe_opar", NULL);
    if (!open)
        open = ph_global_function("__mpc_opar", NULL);
    if (open)
        open(body, data, 0, 0, 0, 0, 0, 0);
    else
        body(data, 1, 0, 0, 0);
}

static const struct ph_wrapper region = {
    .replacement = open_region, .if_missing = open_without_libgomp, .body_argument = 1};

// NVIDIA's math libraries look these up by version.
#define GCC_REGION(name, version, form)                                                            \
    PH_INTERCEPT(name, &region, &(form)) PH_EXPORT_VERSION(name, version)
GCC_REGION(GOMP_parallel, "GOMP_4.0", gcc)
GCC_REGION(GOMP_parallel_sections, "GOMP_4.0", gcc)
GCC_REGION(GOMP_parallel_reductions, "GOMP_5.0", gcc_reductions)
GCC_REGION(GOMP_parallel_loop_static, "GOMP_4.0", gcc)
GCC_REGION(GOMP_parallel_loop_dynamic, "GOMP_4.0", gcc)
GCC_REGION(GOMP_parallel_loop_guided, "GOMP_4.0", gcc)
GCC_REGION(GOMP_parallel_loop_runtime, "GOMP_4.0", gcc)
GCC_REGION(GOMP_parallel_loop_nonmonotonic_dynamic, "GOMP_4.5", gcc)
GCC_REGION(GOMP_parallel_loop_nonmonotonic_guided, "GOMP_4.5", gcc)
GCC_REGION(GOMP_parallel_loop_nonmonotonic_runtime, "GOMP_5.0", gcc)
GCC_REGION(GOMP_parallel_loop_maybe_nonmonotonic_runtime, "GOMP_5.0", gcc)
PH_INTERCEPT(__jwe_opar, &region, &fujitsu)
PH_INTERCEPT(__mpc_opar, &region, &fujitsu)

// Barriers.

static word wait_at_barrier(word a, word b, word c, word d) {
    wait_function *real = ph_called->real;
    struct member *self = current;
    // One of these calls may make another.
    if (!self || !self->times_waits || self->is_waiting || self->depth != ph_region_depth)
        return real(a, b, c, d);
    self->is_waiting = true;
    uint64_t began = ph_ticks();
    word result = real(a, b, c, d);
    ph_add_barrier_wait(ph_ticks() - began);
    self->is_waiting = false;
    return result;
}

static const struct ph_wrapper barrier = {.replacement = wait_at_barrier};

#define GCC_BARRIER(name, version)                                                                 \
    PH_INTERCEPT(name, &barrier, NULL) PH_EXPORT_VERSION(name, version)
GCC_BARRIER(GOMP_barrier, "GOMP_1.0")
GCC_BARRIER(GOMP_barrier_cancel, "GOMP_4.0")
GCC_BARRIER(GOMP_loop_end, "GOMP_1.0")
GCC_BARRIER(GOMP_loop_end_cancel, "GOMP_4.0")
GCC_BARRIER(GOMP_sections_end, "GOMP_1.0")
GCC_BARRIER(GOMP_sections_end_cancel, "GOMP_4.0")
GCC_BARRIER(GOMP_single_copy_start, "GOMP_1.0")
GCC_BARRIER(GOMP_single_copy_end, "GOMP_1.0")
GCC_BARRIER(GOMP_workshare_task_reduction_unregister, "GOMP_5.0")
// Inside a region, Fujitsu's compilers use LLVM's calls.
PH_INTERCEPT(__kmpc_barrier, &barrier, NULL)
PH_INTERCEPT(__kmpc_cancel_barrier, &barrier, NULL)

// Critical sections, under every runtime.

static word wait_for_lock(word a, word b, word c, word d) {
    static PER_THREAD bool is_waiting;
    wait_function *real = ph_called->real;
    if (ph_region_depth == 0 || is_waiting)
        return real(a, b, c, d);
    is_waiting = true;
    uint64_t began = ph_ticks();
    word result = real(a, b, c, d);
    ph_core->add_total(PH_LOCK_TICKS, ph_ticks() - began);
    is_waiting = false;
    return result;
}

static const struct ph_wrapper lock = {.replacement = wait_for_lock};
PH_INTERCEPT(GOMP_critical_start, &lock, NULL)
PH_INTERCEPT(GOMP_critical_name_start, &lock, NULL)
PH_INTERCEPT(__kmpc_critical, &lock, NULL)
PH_INTERCEPT(__kmpc_critical_with_hint, &lock, NULL)

// Tasks and cancellation.

// Threads run tasks while they are at a barrier, so time there is then not known to be waiting.
static void on_task(struct ph_binding *binding, const word *arguments, const void *caller) {
    (void)binding, (void)arguments, (void)caller;
    if (current && current->depth == ph_region_depth)
        current->made_tasks = true;
}

static const struct ph_wrapper task = {.observer = on_task};
PH_INTERCEPT(GOMP_task, &task, NULL)
PH_INTERCEPT(GOMP_taskloop, &task, NULL)
PH_INTERCEPT(GOMP_taskloop_ull, &task, NULL)
PH_INTERCEPT(__kmpc_omp_task_alloc, &task, NULL)

// The flag is set first, so that every thread that the cancellation releases sees it.
static void on_cancel(struct ph_binding *binding, const word *arguments, const void *caller) {
    (void)binding, (void)caller;
    enum { PARALLEL = 1 };
    bool cancels_region = arguments[0] & PARALLEL && (uint8_t)arguments[1];
    int (*is_on)(void) = current ? current->team->runtime->cancellation_is_on : NULL;
    if (cancels_region && is_on && is_on())
        current->team->cancelled = true;
}

static const struct ph_wrapper cancel = {.observer = on_cancel};
PH_INTERCEPT(GOMP_cancel, &cancel, NULL)
