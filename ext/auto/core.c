// A program that links libperf_helper.so reaches the built-in copy, since preloaded symbols come
// first. One that links libperf_helper.a calls its own copy directly, so regions must go there.
#include "core.h"

#include "door.h"
#include "perf_helper.h"
#include "program.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CALLS(X)                                                                                   \
    X(perf_section_id)                                                                             \
    X(perf_start_section)                                                                          \
    X(perf_stop_section)                                                                           \
    X(perf_door_add_time)                                                                          \
    X(perf_door_before_immediate_exit)                                                             \
    X(perf_door_expect_exit)                                                                       \
    X(perf_door_in_team_call)                                                                      \
    X(perf_door_finalized)

#define POINTER(name) __typeof__(name) *(name);
#define BUILT_IN(name) name,
static struct { CALLS(POINTER) } core = {CALLS(BUILT_IN)};

static bool usable = true;
static int mark_ids[PH_MARKS];
static PER_THREAD uint64_t unrecorded_measuring_ns;
static PER_THREAD int depth; // of the regions that this thread is in
static atomic_int outermost_regions;
static void (*next_exit)(int);

// Other tools' markers look for this: their closing calls must not end --auto.
EXPORTED const bool perf_auto_loaded = true;

// GCC's AddressSanitizer refuses to run behind a preloaded library, which might replace malloc.
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): its name for the hook.
EXPORTED const char *__asan_default_options(void) {
    return "verify_asan_link_order=0";
}

static void adopt_static_copy(const struct ph_program *program) {
    __typeof__(core) found;
#define ADOPT(name) usable &= (found.name = ph_program_function(program, #name)) != NULL;
    CALLS(ADOPT)
    if (usable)
        core = found;
    else
        fputs("perf_helper: [auto-static] This program has its own copy of libperf_helper.a, which "
              "is stripped of symbols or too old, so only its markers are measured. To add regions "
              "and MPI calls, link it again and do not strip it, or link libperf_helper.so.\n",
              stderr);
}

static void choose_copy(void) {
    static const char *const mark_names[PH_MARKS] = {
        [PH_BARRIER] = "omp-barrier",       [PH_JOIN] = "omp-join",
        [PH_TASKS] = "omp-tasks",           [PH_RESUMED] = "omp-resumed",
        [PH_CONCURRENT] = "omp-concurrent", [PH_MEASURING] = "omp-measuring"};
    int saved = errno;
    struct ph_program program;
    if (ph_program_open(&program)) {
        // Every release has both texts, and they survive stripping.
        if (ph_program_has_text(&program, "Measured counts for ") &&
            ph_program_has_text(&program, "PERF_STRICT"))
            adopt_static_copy(&program);
        if (ph_program_function(&program, "GOMP_parallel"))
            fputs(
                "perf_helper: [auto-runtime] This program has libgomp linked in statically, so its "
                "parallel regions go unseen. Link libgomp.so, or mark sections by hand.\n",
                stderr);
        ph_program_close(&program);
    }
    if (usable) {
        core.perf_door_expect_exit();
        for (int mark = 0; mark < PH_MARKS; mark++)
            mark_ids[mark] = core.perf_section_id(mark_names[mark]);
    }
    errno = saved;
}

bool ph_auto_recording(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, choose_copy);
    return usable && !core.perf_door_finalized() && !core.perf_door_in_team_call();
}

int ph_auto_section_id(const char *name) {
    return core.perf_section_id(name);
}

bool ph_auto_start(int id) {
    bool started = id >= 0 && !core.perf_door_finalized() && core.perf_start_section(id) == 0;
    depth += started;
    return started;
}

void ph_auto_stop(int id) {
    depth--;
    if (!core.perf_door_finalized())
        core.perf_stop_section(id);
}

void ph_auto_add_time(int id, uint64_t nanoseconds) {
    if (id >= 0 && !core.perf_door_finalized())
        core.perf_door_add_time(id, nanoseconds);
}

void ph_auto_mark(enum ph_mark mark, uint64_t nanoseconds) {
    ph_auto_add_time(mark_ids[mark], nanoseconds);
}

bool ph_auto_open(int id, uint64_t *began) {
    uint64_t before = ph_auto_now();
    bool started = ph_auto_start(id);
    if (started && depth == 1 && outermost_regions++ > 0)
        ph_auto_mark(PH_CONCURRENT, 0);
    *began = ph_auto_now();
    unrecorded_measuring_ns += *began - before;
    return started;
}

void ph_auto_close(int id) {
    uint64_t before = ph_auto_now();
    if (depth == 1)
        outermost_regions--;
    ph_auto_stop(id);
    ph_auto_mark(PH_MEASURING, unrecorded_measuring_ns + ph_auto_now() - before);
    unrecorded_measuring_ns = 0;
}

// Now, because _exit may be called where dlsym must not be.
__attribute__((constructor)) static void find_next_exit(void) {
    next_exit = dlsym(RTLD_NEXT, "_exit");
}

// Forked workers, such as Python's, end here, and run no exit handlers.
EXPORTED void _exit(int status) {
    core.perf_door_before_immediate_exit();
    if (next_exit)
        next_exit(status);
    for (;;)
        syscall(SYS_exit_group, status);
}
