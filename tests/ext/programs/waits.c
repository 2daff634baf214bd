// No markers. It sleeps, so that its times hold on a busy machine, and prints what each part took.
#include "work.h"

#include <omp.h>
#include <stdatomic.h>
#include <stdio.h>

static atomic_int arrivals;

// The late thread counts from the other's arrival, which a busy machine may delay.
static void arrive(int late_thread, int turn, long milliseconds) {
    if (omp_get_thread_num() != late_thread) {
        arrivals++;
        return;
    }
    while (arrivals < turn)
        sleep_ms(1);
    sleep_ms(milliseconds);
}

// Thread 0 waits 0.2 s at the inner barrier, and thread 1 waits 0.1 s at the closing one.
static void take_turns(void) {
#pragma omp parallel num_threads(2)
    {
        arrive(1, 1, 200);
#pragma omp barrier
        arrive(0, 2, 100);
    }
}

// Both threads run tasks from the closing barrier.
static void tasks(void) {
#pragma omp parallel num_threads(2)
#pragma omp master
    for (int i = 0; i < 8; i++) {
#pragma omp task
        sleep_ms(50);
    }
}

static void inner(void) {
#pragma omp parallel num_threads(2)
    sleep_ms(10);
}

static void outer(void) {
    omp_set_max_active_levels(2);
#pragma omp parallel num_threads(2)
    inner();
}

#define TIMED(function)                                                                            \
    began = omp_get_wtime();                                                                       \
    function();                                                                                    \
    printf("%s %f\n", #function, omp_get_wtime() - began)

int main(void) {
    double began;
    sleep_ms(150);
    TIMED(take_turns);
    TIMED(tasks);
    TIMED(outer);
    return 0;
}
