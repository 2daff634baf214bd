// A tool for OpenMP's tool interface, OMPT, which LLVM's runtime and those built on it offer.
// The types and numbers are those of OpenMP 5.1; GCC has no header for them.
#include "openmp.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { PARALLEL_BEGIN = 3, PARALLEL_END = 4, TASK_SCHEDULE = 6, IMPLICIT_TASK = 7, SYNC_WAIT = 16 };
enum { SCOPE_BEGIN = 1, SCOPE_END = 2 };
enum { IMPLICIT_BARRIER = 2, TASKWAIT = 5, REDUCTION = 7, CLOSING_BARRIER = 9 };
enum { LEAGUE_OF_TEAMS = 0x40000000 };

// What we keep in the word that the runtime gives a tool for each region and each task.
struct slot {
    int32_t id;
    bool measured, worker;
    bool waiting; // at a barrier, with the section still open
    bool left;    // a worker at the closing barrier, with the section stopped
};
_Static_assert(sizeof(struct slot) == sizeof(uint64_t), "it stands for ompt_data_t");

static PER_THREAD uint64_t wait_began;
static atomic_bool started;

static void on_parallel_begin(struct slot *task, const void *frame, struct slot *region,
                              unsigned threads, int flags, const char *return_address) {
    (void)task, (void)frame, (void)threads;
    *region = (struct slot){0};
    struct ph_origin origin = ph_kmpc_origin;
    ph_kmpc_origin.address = NULL;
    if (!origin.address && return_address) // The instruction after the call may be another line's.
        origin = (struct ph_origin){.address = return_address - 1};
    if (ph_gomp_opening_region || flags & LEAGUE_OF_TEAMS || !origin.address ||
        !ph_auto_recording())
        return;
    region->id = ph_region_id(ph_module_of(origin.address), &origin);
    region->measured = ph_auto_open(region->id, &wait_began); // It waits for the team to start.
}

static void on_parallel_end(const struct slot *region) {
    if (region->measured)
        ph_auto_close(region->id);
}

static void on_implicit_task(int endpoint, const struct slot *region, struct slot *task,
                             unsigned threads, unsigned number) {
    if (endpoint == SCOPE_BEGIN) {
        *task = region ? *region : (struct slot){0};
        task->worker = number != 0;
        task->measured &= threads > 1; // One thread has no waits.
        if (task->measured && task->worker)
            task->measured = ph_auto_start(task->id);
        else if (task->measured)
            ph_auto_mark(PH_BARRIER, ph_auto_now() - wait_began);
    } else if (task && task->measured && task->worker && !task->left) {
        ph_auto_stop(task->id);
    }
}

// A worker hears of the closing barrier's end only when the next region begins, so it stops its
// section on arrival. The analyzer takes its wait from the time of the thread that opened it.
static void on_sync_wait(int kind, int endpoint, const struct slot *region, struct slot *task,
                         const void *return_address) {
    (void)region;
    if (!task || !task->measured || task->left || (kind >= TASKWAIT && kind <= REDUCTION))
        return;
    // Older runtimes have one kind for all implicit barriers, and give the closing one no address.
    bool closing = kind == CLOSING_BARRIER || (kind == IMPLICIT_BARRIER && !return_address);
    if (endpoint == SCOPE_END) {
        task->waiting = false;
        ph_auto_mark(PH_BARRIER, ph_auto_now() - wait_began);
    } else if (closing && task->worker) {
        task->left = true;
        ph_auto_stop(task->id);
    } else {
        task->waiting = true;
        wait_began = ph_auto_now();
    }
}

// A task that a thread runs from a barrier is work of the region, not waiting.
static void on_task_schedule(const struct slot *from, int status, const struct slot *to) {
    (void)status;
    if (from && from->waiting)
        ph_auto_mark(PH_BARRIER, ph_auto_now() - wait_began);
    if (from && from->left && ph_auto_start(from->id))
        ph_auto_mark(PH_RESUMED, 0);
    if (to && to->waiting)
        wait_began = ph_auto_now();
    if (to && to->left)
        ph_auto_stop(to->id);
}

static int initialize(void *(*look_up)(const char *name)) {
    int (*set_callback)(int event, void *callback) = look_up("ompt_set_callback");
    if (!set_callback)
        return 0;
    set_callback(PARALLEL_BEGIN, on_parallel_begin);
    set_callback(PARALLEL_END, on_parallel_end);
    set_callback(IMPLICIT_TASK, on_implicit_task);
    set_callback(SYNC_WAIT, on_sync_wait);
    set_callback(TASK_SCHEDULE, on_task_schedule);
    started = true;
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

// Linux gives this folder two links, and one more for each thread.
static bool has_other_threads(void) {
    struct stat threads;
    return stat("/proc/self/task", &threads) == 0 && threads.st_nlink > 3;
}

// A runtime that has OMPT and was free to choose our tool is silent only because it was not used.
static bool would_have_started(void) {
    const char *setting = getenv("OMP_TOOL");
    return dlsym(RTLD_NEXT, "ompt_start_tool") &&
           dlsym(RTLD_DEFAULT, "ompt_start_tool") == (void *)ompt_start_tool &&
           !(setting && strcasecmp(setting, "disabled") == 0);
}

__attribute__((destructor)) static void explain_silent_runtime(void) {
    if (started || ph_gomp_used)
        return;
    Dl_info runtime;
    void *function = dlsym(RTLD_NEXT, "omp_get_level");
    if (function && dladdr(function, &runtime) && !strstr(runtime.dli_fname, "libgomp") &&
        !would_have_started() && has_other_threads())
        fprintf(stderr,
                "perf_helper: [auto-runtime] The OpenMP runtime %s did not start our OMPT tool, "
                "so any parallel regions went unseen. Unset OMP_TOOL, remove other OMPT tools, "
                "link NVIDIA's runtime with -mp=ompt, or mark sections by hand.\n",
                runtime.dli_fname);
}
