// Programs that go wrong if measuring from the start touches their stacks or their OpenMP runtime.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#ifdef _OPENMP
static void print_team_size(void) {
    int threads = 0;
#pragma omp parallel reduction(+ : threads)
    threads++;
    printf("%d threads\n", threads);
}
#endif

#if defined(PLUGIN)
__attribute__((constructor)) static void on_loading(void) {
    print_team_size();
}
#elif defined(_OPENMP)
int main(void) {
    setenv("OMP_NUM_THREADS", "3", 1);
    print_team_size();
}
#else
static void spin(void) {
    for (volatile int i = 0; i < 30000000; i++)
        continue;
}

// Its stack is smaller than a signal's frame, and lies above a guard page.
static void run_fiber(void) {
    static ucontext_t caller, fiber;
    long page = sysconf(_SC_PAGESIZE);
    char *memory = mmap(NULL, 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(memory + page, page, PROT_READ | PROT_WRITE);
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = memory + page, .ss_size = 512};
    fiber.uc_link = &caller;
    makecontext(&fiber, spin, 0);
    swapcontext(&caller, &fiber);
    puts("done");
}

int main(int count, char **words) {
    if (count > 1)
        return !dlopen(words[1], RTLD_NOW);
    run_fiber();
}
#endif
