// A program that links libperf_helper.so reaches the built-in copy, since preloaded symbols come
// first. One that links libperf_helper.a calls its own copy directly, so regions must go there.
#include "core.h"

#include "mpi_calls.h"
#include "other_threads.h"
#include "program.h"
#include "regions.h"
#include "sites.h"
#include "whole_program.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

const struct ph_extension *ph_core = &perf_extension_2;
int ph_measuring_id;
bool ph_has_static_runtime;

static bool usable = true, has_static_mpi;
static void (*next_exit)(int);

// GCC's AddressSanitizer refuses to run behind a preloaded library, which might replace malloc.
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): its name for the hook.
EXPORTED const char *__asan_default_options(void) {
    return "verify_asan_link_order=0";
}

// A signal handler may run this.
static void write_lines(void) {
    uint64_t other_ns = ph_other_threads_cpu_ns();
    const char *mpi = ph_mpi_was_called()                        ? "seen"
                      : has_static_mpi || ph_is_loaded("libmpi") ? "unseen"
                                                                 : "none";
    const char *world = ph_mpi_spawned_world();
    ph_core->log_line(world ? "auto=1 concurrent=%d other_threads_cpu_seconds=%lu.%09lu mpi=%s "
                              "spawned=%s"
                            : "auto=1 concurrent=%d other_threads_cpu_seconds=%lu.%09lu mpi=%s",
                      ph_had_concurrent_regions(), other_ns / PH_SECOND, other_ns % PH_SECOND, mpi,
                      world);
    ph_sites_write();
    ph_partners_write();
}

static void adopt_static_copy(const struct ph_program *program) {
    const struct ph_extension *found = ph_program_symbol(program, "perf_extension_2");
    usable = found;
    if (usable)
        ph_core = found;
    else
        ph_core->message(
            "auto-static",
            "This program has its own copy of libperf_helper.a, which is stripped of symbols or "
            "from another release, so only its markers are measured. To add regions and MPI calls, "
            "link it again and do not strip it, or link libperf_helper.so.");
}

static void examine_program(const struct ph_program *program) {
    // Every release has both texts, and they survive stripping.
    if (ph_program_has_text(program, "Measured counts for ") &&
        ph_program_has_text(program, "PERF_STRICT"))
        adopt_static_copy(program);
    ph_has_static_runtime = ph_program_symbol(program, "GOMP_parallel");
    if (ph_has_static_runtime)
        ph_core->message("auto-runtime",
                         "This program has libgomp linked in statically, so its parallel regions "
                         "go unseen. Link libgomp.so, or mark sections by hand.");
    has_static_mpi = ph_program_symbol(program, "PMPI_Init");
}

static atomic_bool is_prepared;

static void prepare_once(void) {
    int saved = errno;
    struct ph_program program;
    if (ph_program_open(&program)) {
        examine_program(&program);
        ph_program_close(&program);
    }
    ph_core->attach(write_lines);
    ph_measuring_id = ph_core->section_id(PH_MEASURING, "measuring");
    errno = saved;
    is_prepared = true;
}

// Not in a constructor, so that a shell or a launcher does not pay for it.
static void prepare(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!is_prepared)
        pthread_once(&once, prepare_once);
}

bool ph_auto_recording(void) {
    prepare();
    return usable && ph_core->is_recording();
}

void ph_auto_message(const char *code, const char *text) {
    prepare();
    ph_core->message(code, text);
}

__attribute__((constructor)) static void on_loading(void) {
    next_exit = dlsym(RTLD_NEXT, "_exit"); // Now, because a signal handler must not call dlsym.
    perf_extension_2.attach(write_lines);
    ph_measure_whole_program();
}

// Forked workers, such as Python's, end here, and run no exit handlers.
EXPORTED void _exit(int status) {
    ph_core->before_exit();
    if (next_exit)
        next_exit(status);
    for (;;)
        syscall(SYS_exit_group, status);
}

EXPORTED void _Exit(int status) {
    _exit(status);
}
