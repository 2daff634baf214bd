#include "openmp.h"

#include "names.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define WEAK __attribute__((weak, visibility("default")))
WEAK int omp_get_level(void);
WEAK int omp_get_team_size(int level);
WEAK int omp_get_ancestor_thread_num(int level);
WEAK int omp_in_parallel(void);

// GCC's entry points, which LLVM's runtime has too.
WEAK void GOMP_parallel(void (*work)(void *), void *data, unsigned threads, unsigned flags);
WEAK void GOMP_barrier(void);

int ph_openmp_number(int serial) {
    if (!omp_get_level || !omp_get_team_size || !omp_get_ancestor_thread_num)
        return serial;
    int saved = errno, levels = omp_get_level(), number = serial;
    errno = saved; // That call may have started the runtime.
    bool in_team = false;
    for (int level = 1; level <= levels; level++) {
        if (in_team && omp_get_ancestor_thread_num(level) != 0)
            return -1;
        if (!in_team && omp_get_team_size(level) > 1) {
            number = omp_get_ancestor_thread_num(level);
            in_team = true;
        }
    }
    return number;
}

// Not omp_get_max_threads, which makes LLVM's runtime bind the caller before the program does.
int ph_openmp_team_size(void) {
    if (!omp_get_level)
        return 1;
    const char *setting = getenv("OMP_NUM_THREADS");
    long size = setting ? strtol(setting, NULL, 10) : 0;
    return (int)(size > 0 && size < 1 << 20 ? size : sysconf(_SC_NPROCESSORS_ONLN));
}

const char *ph_openmp_wait_policy(void) {
    const char *policy = getenv("OMP_WAIT_POLICY");
    if (!omp_get_level)
        return NULL;
    if (policy && ph_same_name(policy, "active"))
        return "active";
    return policy && ph_same_name(policy, "passive") ? "passive" : "default";
}

bool ph_openmp_on_team(void (*work)(void *), void *data) {
    if (omp_in_parallel && omp_in_parallel())
        return false;
#ifdef _OPENMP // Built for one runtime, as with Fujitsu's compiler.
#pragma omp parallel
    work(data);
#else
    if (GOMP_parallel)
        GOMP_parallel(work, data, 0, 0);
    else if (!omp_get_level)
        work(data);
    else
        return false;
#endif
    return true;
}

void ph_openmp_barrier(void) {
#ifdef _OPENMP
#pragma omp barrier
#else
    if (GOMP_barrier)
        GOMP_barrier();
#endif
}
