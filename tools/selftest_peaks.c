#include "selftest_peaks.h"

#include "selftest_kernels.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { TRIES = 3, FMA_RUNS = 8 };

static struct team {
    pthread_mutex_t start_lock; // Held until the barrier knows how many threads there are.
    pthread_barrier_t barrier;
    size_t bytes_each;
    int threads;
    atomic_bool lacks_memory;
    double gflops, gbs;
} team = {.start_lock = PTHREAD_MUTEX_INITIALIZER};

struct worker {
    pthread_t thread;
    int index, cpu;
};

static double nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e9 * (double)now.tv_sec + (double)now.tv_nsec;
}

// All threads run the kernel between two barriers; the first thread records the best rate.
static void time_kernel(const struct worker *worker, kernel *run, const struct buffer *buffer,
                        int runs, double factor, double *best) {
    for (int try = 0; try < TRIES; try++) {
        pthread_barrier_wait(&team.barrier);
        double began = nanoseconds(), units = 0;
        pthread_barrier_wait(&team.barrier);
        for (int i = 0; i < runs; i++)
            units += run(buffer);
        pthread_barrier_wait(&team.barrier);
        double rate = factor * units * team.threads / (nanoseconds() - began);
        if (worker->index == 0 && rate > *best)
            *best = rate;
    }
}

static void *work(void *argument) {
    const struct worker *worker = argument;
    cpu_set_t own;
    CPU_ZERO(&own);
    CPU_SET(worker->cpu, &own);
    sched_setaffinity(0, sizeof own, &own);
    struct buffer buffer = allocate_buffer(team.bytes_each); // After binding: first touch.
    if (!buffer.words)
        team.lacks_memory = true;
    pthread_mutex_lock(&team.start_lock);
    pthread_mutex_unlock(&team.start_lock);

    time_kernel(worker, fastest_fma, &buffer, FMA_RUNS, 1, &team.gflops);
    if (!team.lacks_memory) {
        time_kernel(worker, read_stream, &buffer, 1, 1, &team.gbs);
        time_kernel(worker, update_stream, &buffer, 1, 2, &team.gbs);
    }
    free(buffer.words);
    return NULL;
}

static void measure(const cpu_set_t *allowed, int threads) {
    static struct worker workers[CPU_SETSIZE];
    team.bytes_each = stream_bytes(threads);
    team.gflops = team.gbs = team.threads = 0;

    pthread_mutex_lock(&team.start_lock);
    for (int cpu = 0; cpu < CPU_SETSIZE && team.threads < threads; cpu++) {
        struct worker *worker = &workers[team.threads];
        *worker = (struct worker){.index = team.threads, .cpu = cpu};
        if (CPU_ISSET(cpu, allowed) && pthread_create(&worker->thread, NULL, work, worker) == 0)
            team.threads++;
    }
    pthread_barrier_init(&team.barrier, NULL, team.threads);
    pthread_mutex_unlock(&team.start_lock);
    for (int i = 0; i < team.threads; i++)
        pthread_join(workers[i].thread, NULL);
    if (team.threads == 0)
        return;
    pthread_barrier_destroy(&team.barrier);

    printf("# perf_helper peak threads=%d", team.threads);
    if (team.gflops > 0)
        printf(" gflops=%.2f", team.gflops);
    if (team.gbs > 0)
        printf(" gbs=%.2f", team.gbs);
    putchar('\n');
}

void print_peaks(void) {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return;
    measure(&allowed, 1);
    if (CPU_COUNT(&allowed) > 1)
        measure(&allowed, CPU_COUNT(&allowed));
}
