// What Fujitsu's compilers make of three parallel regions, written by hand. Prints 3 3 1.
#include "work.h"

#include <perf_helper.h>
#include <stdatomic.h>
#include <stdio.h>

typedef void body_function(atomic_int *sum, long threads, long number);
// NOLINTBEGIN(bugprone-reserved-identifier)
void __jwe_opar(body_function *body, void *data, long flags, long threads);
void __mpc_opar(body_function *body, void *data, long flags, long threads);
void __kmpc_barrier(void);
// NOLINTEND(bugprone-reserved-identifier)

// Thread 0 waits 0.1 s for thread 1, at a barrier.
static void solve(atomic_int *sum, long threads, long number) {
    while (number == threads - 1 && *sum == 0)
        sleep_ms(1);
    sleep_ms(100 * number);
    *sum += (int)number + 1;
    __kmpc_barrier();
}

static void halo(atomic_int *sum, long threads, long number) {
    *sum += (int)(threads - number);
}

static void output(atomic_int *sum, long threads, long number) {
    *sum += (int)(threads + number);
}

int main(void) {
    atomic_int sums[3] = {0};
    __jwe_opar(solve, &sums[0], 0, 0);
    __mpc_opar(halo, &sums[1], 0, 0);
    __mpc_opar(output, &sums[2], 1, 0);
    printf("%d %d %d\n", sums[0], sums[1], sums[2]);
    return perf_start_team_section(1) || perf_stop_team_section(1);
}
