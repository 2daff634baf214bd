// A fixed amount of work in one region. Prints the CPU time that it took. Argument: the rounds.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static double cpu_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

int main(int argc, char **argv) {
    long rounds = argc > 1 ? atol(argv[1]) : 0;
#pragma omp parallel num_threads(1)
    {
        double began = cpu_ns(), x = 1;
        for (long i = 0; i < rounds; i++)
            x = x * 0.5 + 1;
        printf("ns=%.0f x=%g\n", cpu_ns() - began, x);
    }
}
