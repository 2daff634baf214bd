// The program's OpenMP runtime, if it has one.
#include "machine.h"

#include <fnmatch.h>
#include <link.h>

typedef void parallel_function(void (*work)(void *), void *data, unsigned threads, unsigned flags);

PH_WEAK int omp_in_parallel(void), omp_get_level(void);
PH_WEAK int omp_get_team_size(int level), omp_get_ancestor_thread_num(int level);
// GCC's entry points, which LLVM's runtime has too, and those of Fujitsu's compilers.
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
PH_WEAK parallel_function GOMP_parallel, __jwe_opar, __mpc_opar;
PH_WEAK void GOMP_barrier(void);

static int never(void) {
    return 0;
}

int (*_Atomic ph_in_parallel)(void) = never;
static int (*_Atomic get_level)(void), (*_Atomic get_team_size)(int), (*_Atomic get_ancestor)(int);
static parallel_function *_Atomic parallel;
static void (*_Atomic barrier)(void);

static bool is_found(void) {
    return ph_in_parallel != never;
}

bool ph_has_openmp(void) {
    return omp_in_parallel || is_found();
}

void ph_openmp_forget(void) {
    ph_in_parallel = never;
}

static int is_runtime(struct dl_phdr_info *library, size_t size, void *path) {
    (void)size;
    *(const char **)path = library->dlpi_name;
    const char *name = strrchr(library->dlpi_name, '/');
    return name && (fnmatch("/lib[gi]omp*", name, 0) == 0 || fnmatch("/libomp[.-]*", name, 0) == 0);
}

// A runtime that was loaded after us, as under a Python driver, is looked up by name.
void ph_openmp_find(void) {
    if (is_found())
        return;
    const char *path;
    void *loaded = NULL;
    if (!omp_in_parallel && dlopen && dl_iterate_phdr(is_runtime, (void *)&path))
        loaded = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
#define FIND(name) (loaded ? (__typeof__(&(name)))dlsym(loaded, #name) : (name))
    get_level = FIND(omp_get_level);
    get_team_size = FIND(omp_get_team_size);
    get_ancestor = FIND(omp_get_ancestor_thread_num);
    parallel = FIND(GOMP_parallel) ? FIND(GOMP_parallel) : __jwe_opar ? __jwe_opar : __mpc_opar;
    barrier = FIND(GOMP_barrier);
    if (FIND(omp_in_parallel) && get_level && get_team_size && get_ancestor)
        ph_in_parallel = FIND(omp_in_parallel);
}

long ph_openmp_slot(long fallback) {
    int saved = errno, teams = 0;
    ph_openmp_find();
    int levels = is_found() ? get_level() : 0;
    errno = saved; // That call may have started the runtime.
    long slot = 0;
    for (int level = 1; level <= levels && teams < 3; level++)
        if (get_team_size(level) > 1)
            slot += (long)get_ancestor(level) << 16 * teams++;
    return teams ? slot : fallback;
}

bool ph_openmp_on_team(void (*work)(void *), void *data) {
    bool is_serial = ph_openmp_slot(-1) < 0;
    if (!is_found())
        work(data);
    else if (parallel && is_serial)
        parallel(work, data, 0, 0);
    else
        return false;
    return true;
}

void ph_openmp_barrier(void) {
    if (is_found() && barrier)
        barrier();
}
