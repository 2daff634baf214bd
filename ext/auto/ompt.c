// A tool for OpenMP's tool interface, OMPT, which LLVM's runtime and those built on it offer.
// The types and numbers are those of OpenMP 5.1; GCC has no header for them.
#include "intercept.h"
#include "regions.h"
#include "sites.h"

#include <stdio.h>

enum { PARALLEL_BEGIN = 3, PARALLEL_END = 4, TASK_SCHEDULE = 6, IMPLICIT_TASK = 7, SYNC_WAIT = 16 };
enum { SCOPE_BEGIN = 1, SCOPE_END = 2 };
enum { ANY_BARRIER = 1, IMPLICIT_BARRIER = 2, TASKWAIT = 5, REDUCTION = 7, CLOSING_BARRIER = 9 };
enum { LEAGUE_OF_TEAMS = 0x40000000 };

enum state {
    WORKING,
    WAITING,            // at a barrier, with the section still open
    TASK_WHILE_WAITING, // It runs a task from that barrier.
    LEFT,               // a worker at the closing barrier, with the section stopped
    TASK_AFTER_LEAVING, // It runs a task from there, with the section started again.
};

// What we keep in the word that the runtime gives a tool for each region and each task.
struct slot {
    int32_t id;
    bool measured, worker, background;
    uint8_t state;
};
_Static_assert(sizeof(struct slot) == sizeof(uint64_t), "it stands for ompt_data_t");

static PER_THREAD uint64_t wait_began;
static PER_THREAD struct ph_origin next_origin; // of the region that this thread is about to open

static void record_wait(void) {
    ph_add_barrier_wait(ph_ticks() - wait_began);
}

// Regions.

static void check_tool_started(const void *fork_call, const void *location) {
    // This starts the runtime, as the region is about to.
    int (*thread_number)(const void *) = ph_function_beside(fork_call, "__kmpc_global_thread_num");
    if (thread_number)
        thread_number(location);
    const struct ph_module *runtime =
        ph_module_of(thread_number ? (void *)thread_number : fork_call);
    if (runtime->started_ompt)
        return;
    char text[512];
    snprintf(text, sizeof text,
             "The OpenMP runtime %.250s did not start our OMPT tool, so its parallel regions go "
             "unseen, and their time is inside the serial row. Unset OMP_TOOL, remove other OMPT "
             "tools, link NVIDIA's runtime with -mp=ompt, or mark sections by hand.",
             ph_file_name(runtime->name));
    ph_auto_message("auto-runtime", text);
}

// OMPT gives a region's return address, which after a tail call is in another function or in the
// runtime itself. So look at the arguments of the call that LLVM's compilers emit, on its way past.
static void on_fork_call(struct ph_binding *binding, const uintptr_t *arguments,
                         const void *return_address) {
    const struct {
        int32_t reserved[4];
        const char *text; // With -g, it is ";file;function;line;column;;".
    } *location = (const void *)arguments[0];
    int shared_variables = (int)arguments[1];
    if (ph_opening_team)
        return;
    if (!binding->cache && ph_region_depth == 0) {
        binding->cache = binding->real;
        check_tool_started(binding->real, location);
    }
    // Shared variables are on the caller's stack, which rules out a tail call.
    next_origin = (struct ph_origin){.address = (const void *)arguments[2],
                                     .caller = shared_variables ? return_address : NULL,
                                     .location = location ? location->text : NULL};
}

static const struct ph_wrapper fork_call = {.observer = on_fork_call, .body_argument = 3};
PH_INTERCEPT(__kmpc_fork_call, &fork_call, NULL)

// A runtime opens regions of its own, such as libomp's team of helpers for `target nowait`.
static bool is_in_runtime(const struct ph_module *module) {
    return module->started_ompt && *module->name;
}

static void on_parallel_begin(struct slot *task, const void *frame, struct slot *region,
                              unsigned threads, int flags, const char *return_address) {
    (void)task, (void)frame, (void)threads;
    *region = (struct slot){0};
    struct ph_origin origin = next_origin;
    next_origin.address = NULL;
    if (!origin.address && return_address) // The instruction after the call may be another line's.
        origin = (struct ph_origin){.address = return_address - 1};
    if (ph_opening_team || flags & LEAGUE_OF_TEAMS || !origin.address || !ph_auto_recording())
        return;
    const struct ph_site *site = ph_site_of(&origin);
    if (site && is_in_runtime(site->module))
        ph_core->add_call(ph_measuring_id, 0); // The program gets a log even if it has no region.
    if (!site || is_in_runtime(site->module))
        return;
    region->id = site->id;
    region->measured = ph_region_open(site->id, &wait_began); // It waits for the team to start.
    region->background = ph_core->is_background();
}

static void on_parallel_end(const struct slot *region) {
    if (region->measured)
        ph_region_close(region->id, ph_ticks());
}

static void on_implicit_task(int endpoint, const struct slot *region, struct slot *task,
                             unsigned threads, unsigned number) {
    if (endpoint == SCOPE_BEGIN) {
        *task = region ? *region : (struct slot){0};
        task->worker = number != 0;
        task->measured &= threads > 1; // One thread has no waits.
        if (task->measured && task->worker)
            task->measured = ph_worker_start(task->id, task->background);
        else if (task->measured)
            record_wait();
    } else if (task && task->measured && task->worker && task->state != LEFT) {
        ph_worker_stop(task->id);
    }
}

// Barriers.

// A worker hears of the closing barrier's end only when the next region begins, so it stops its
// section on arrival. The analyzer takes its wait from the time of the thread that opened it.
static void on_sync_wait(int kind, int endpoint, const struct slot *region, struct slot *task,
                         const void *return_address) {
    (void)region;
    if (!task || !task->measured || task->state == LEFT || (kind >= TASKWAIT && kind <= REDUCTION))
        return;
    // Older runtimes have no kind for the closing barrier, but it alone has no address.
    bool closing = kind == CLOSING_BARRIER ||
                   ((kind == ANY_BARRIER || kind == IMPLICIT_BARRIER) && !return_address);
    if (endpoint == SCOPE_END) {
        task->state = WORKING;
        record_wait();
    } else if (closing && task->worker) {
        task->state = LEFT;
        ph_worker_arrive(ph_ticks());
        ph_core->add_total(PH_LEFT_EARLY, 1);
        ph_worker_stop(task->id);
    } else {
        task->state = WAITING;
        wait_began = ph_ticks();
    }
}

// A task that a thread runs from a barrier is work of the region, not waiting. A cancelled task
// is reported to end although it never began.
static void on_task_schedule(struct slot *from, int status, struct slot *to) {
    (void)status;
    if (from && from->state == WAITING) {
        record_wait();
        from->state = TASK_WHILE_WAITING;
    } else if (from && from->state == LEFT && ph_worker_start(from->id, from->background)) {
        ph_core->add_total(PH_RESUMED, 1);
        from->state = TASK_AFTER_LEAVING;
    }
    if (to && to->state == TASK_WHILE_WAITING) {
        wait_began = ph_ticks();
        to->state = WAITING;
    } else if (to && to->state == TASK_AFTER_LEAVING) {
        ph_worker_stop(to->id);
        to->state = LEFT;
    }
}

// Registering.

static int initialize(void *(*look_up)(const char *name)) {
    int (*set_callback)(int event, void *callback) = look_up("ompt_set_callback");
    if (!set_callback)
        return 0;
    set_callback(PARALLEL_BEGIN, on_parallel_begin);
    set_callback(PARALLEL_END, on_parallel_end);
    set_callback(IMPLICIT_TASK, on_implicit_task);
    set_callback(SYNC_WAIT, on_sync_wait);
    set_callback(TASK_SCHEDULE, on_task_schedule);
    ph_module_of(look_up)->started_ompt = true;
    return 1;
}

static void finalize(void) {
}

struct tool {
    int (*initialize)(void *(*look_up)(const char *name));
    void (*finalize)(void);
    uint64_t data;
};

EXPORTED struct tool *ompt_start_tool(void) {
    static struct tool tool = {initialize, finalize, 0};
    return &tool;
}
