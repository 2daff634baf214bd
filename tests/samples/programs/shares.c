// Known shares of CPU time: `first` 30%, `second` 20% and `third` 50% of a region, and only `alone`
// in serial code. One round takes exactly a millisecond, so at 1000 Hz a fixed period would keep
// meeting the same function. The argument is the number of rounds.
#include "running_time.h"

#include <stdlib.h>

static _Thread_local long deadline;

#define BURN(name, ns)                                                                             \
    __attribute__((noinline)) void name(void) {                                                    \
        for (deadline += (ns); running_ns() < deadline;)                                           \
            for (volatile int i = 0; i < 3000; i++)                                                \
                continue;                                                                          \
    }

BURN(first, 300000)
BURN(second, 200000)
BURN(third, 500000)
BURN(alone, 250000)

int main(int count, char **words) {
    int rounds = atoi(words[count - 1]);
    deadline = running_ns();
    for (int i = 0; i < rounds; i++)
        alone();
#pragma omp parallel num_threads(2)
    {
        deadline = running_ns();
        for (int i = 0; i < rounds; i++) {
            first();
            second();
            third();
        }
    }
}
