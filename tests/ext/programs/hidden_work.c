// Under libomp, `target nowait` starts a team of the runtime's own, and a cancelled task is
// reported to end without having begun.
#include "work.h"

static void cancel_tasks(void) {
#pragma omp parallel num_threads(3)
#pragma omp master
#pragma omp taskgroup
    for (int i = 0; i < 30; i++) {
#pragma omp task
        {
            sleep_ms(1);
#pragma omp cancel taskgroup if (i > 3)
        }
    }
}

int main(void) {
#pragma omp target nowait
    sleep_ms(1);
#pragma omp taskwait
    for (int call = 0; call < 10; call++)
        cancel_tasks();
    return 0;
}
