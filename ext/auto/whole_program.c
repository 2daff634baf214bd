// With PERF_SAMPLE, a program is measured from when it is loaded, and so are the threads that it or
// a library starts. Otherwise a thread is first seen at a region or an MPI call.
#include "whole_program.h"

#include "core.h"
#include "modules.h"

#include <dlfcn.h>
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

// Each thread takes file descriptors, and time to open its counters.
enum { MOST_THREADS = 256 };

// clang-format off
static const char *const openmp_and_mpi[] = {
    "*/lib*omp[-.5]*", "*/libmpi*", "*/libfjmpi*", NULL};
static const char *const mpi_helpers[] = {
    "*/libopen-*", "*/libpmi*", "*/mca_*", "*/libuc[pst].*", "*/libfabric*", NULL};
// Every process of the job inherits LD_PRELOAD. These are not what the user came to measure.
static const char *const tools[] = {
    "/bin/*", "/sbin/*", "/usr/bin/*", "/usr/sbin/*", "/usr/lib/*", "/usr/libexec/*",
    "*/mpirun*", "*/mpiexec*", "*/orte[dr]*", "*/prte*", "*/prun", "*/hydra_*", "*/srun", "*/slurm*",
    "*/plexec", "*/bin/pj*", "*/apptainer*", "*/singularity*", "*/bin/*sh", "*/bin/env", NULL};
// clang-format on

static pid_t measured_process;
static atomic_int thread_count;

static bool matches(const char *path, const char *const *patterns) {
    while (*patterns && fnmatch(*patterns, path, 0) != 0)
        patterns++;
    return *patterns;
}

// A container's launcher makes these calls, which fail in a process that has our snapshot thread.
static bool changes_namespaces(const struct ph_module *program) {
    const char *names = ph_module_table(program, DT_STRTAB);
    size_t size = names ? ph_module_value(program, DT_STRSZ) : 0;
    return size && (memmem(names, size, "unshare", sizeof "unshare") ||
                    memmem(names, size, "setns", sizeof "setns"));
}

static bool is_the_job(void) {
    for (const struct ph_module *module = ph_modules(); module; module = module->next)
        if (matches(module->name, openmp_and_mpi))
            return true;
    char path[PATH_MAX] = "";
    if (readlink("/proc/self/exe", path, sizeof path - 1) <= 0)
        return false;
    const struct ph_module *program = ph_module_of((void *)getauxval(AT_ENTRY));
    return fnmatch("*/python*", path, 0) == 0 ||
           !(matches(path, tools) || changes_namespaces(program));
}

struct start {
    void *(*routine)(void *), *argument;
};

static void *run_thread(void *given) {
    struct start start = *(struct start *)given;
    free(given);
    if (ph_core->is_recording())
        ph_core->count_whole_thread();
    return start.routine(start.argument);
}

// OpenMP's workers must be first seen in a region, where they have their numbers.
static bool should_count(void *(*routine)(void *)) {
    if (measured_process != getpid() || ph_has_static_runtime)
        return false;
    const struct ph_module *module = ph_module_of(routine);
    return !module->runtime && !module->started_ompt && !matches(module->name, openmp_and_mpi) &&
           !matches(module->name, mpi_helpers) && !strstr(module->name, "libperf_helper") &&
           thread_count++ < MOST_THREADS;
}

EXPORTED int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                            void *(*routine)(void *), void *argument) {
    static __typeof__(pthread_create) *_Atomic next;
    if (!next)
        next = dlsym(RTLD_NEXT, "pthread_create");
    struct start *start = should_count(routine) ? malloc(sizeof *start) : NULL;
    if (!start)
        return next(thread, attributes, routine, argument);
    *start = (struct start){routine, argument};
    int error = next(thread, attributes, run_thread, start);
    if (error)
        free(start);
    return error;
}

void ph_measure_whole_program(void) {
    int saved = errno;
    const char *rate = getenv("PERF_SAMPLE");
    if (rate && strtol(rate, NULL, 10) > 0 && is_the_job() && ph_auto_recording()) {
        ph_core->count_whole_thread();
        // A sanitizer that stands in front of us must be the first to run on a new thread.
        if (ph_module_of(dlsym(RTLD_DEFAULT, "pthread_create")) == ph_module_of(run_thread))
            measured_process = getpid();
    }
    errno = saved;
}
