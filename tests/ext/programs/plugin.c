// Built with NAME set to words of one length, so that the builds have the same layout.
#include <omp.h>
#include <stdio.h>

// Its closing barrier is a tail call.
__attribute__((noinline)) static void share_loop(long *sum) {
#pragma omp for schedule(dynamic, 100)
    for (int i = 0; i < 1000; i++)
        __atomic_fetch_add(sum, i, __ATOMIC_RELAXED);
}

// Prints 0 + 1 + ... + 999 twice. Under the wrong runtime each thread would do all the work.
void NAME(void) {
    long fixed = 0, shared = 0;
#pragma omp parallel num_threads(2)
    {
#pragma omp for reduction(+ : fixed)
        for (int i = 0; i < 1000; i++)
            fixed += i;
        share_loop(&shared);
    }
    printf("%ld %ld\n", fixed, shared);
}
