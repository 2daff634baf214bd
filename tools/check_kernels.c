// The programs that scripts/hardware-check.sh measures, through the public library.
#include "perf_helper.h"
#include "selftest_kernels.h"

#include <omp.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char usage[] =
    "usage: perf-helper-check-kernels MODE\n"
    "  one           one section with a known number of instructions\n"
    "  known         the same in nested, overlapping, sleeping and team sections\n"
    "  wrap          more instructions than a 32-bit counter holds\n"
    "  pairs         empty start/stop pairs\n"
    "  bottlenecks   kernels with known bottlenecks\n"
    "  quick         the same, too short and too small for any but an emulator\n";

enum { SLICE_BYTES = 1 << 20 };

static void start(const char *name) {
    perf_start_section(perf_section_id(name));
}

static void stop(const char *name) {
    perf_stop_section(perf_section_id(name));
}

// Tells the script how many instructions each of the section's threads must have counted.
static void expect(const char *name, int threads, double instructions) {
    printf("expect %s %d %.0f\n", name, threads, instructions);
}

static void one_section(void) {
    start("one");
    double instructions = instruction_loop(NULL);
    stop("one");
    expect("one", 1, instructions);
}

static void known_sections(void) {
    double loop = 0;
    perf_start_team_section(perf_section_id("team"));
#pragma omp parallel reduction(max : loop)
    loop = instruction_loop(NULL);
    perf_stop_team_section(perf_section_id("team"));

#pragma omp parallel
    {
        start("outer");
        instruction_loop(NULL);
        start("inner");
        instruction_loop(NULL);
        start("overlapping");
        stop("inner");
        stop("outer");
        usleep(1000); // The kernel saves and restores the counters.
        instruction_loop(NULL);
        stop("overlapping");
    }
    int threads = omp_get_max_threads();
    expect("team", threads, loop);
    expect("outer", threads, 2 * loop);
    expect("inner", threads, loop);
    expect("overlapping", threads, loop);
}

static void wrap_counter(void) {
    double instructions = 0;
    while (instructions < 1.1 * UINT32_MAX) {
        start("wrap");
        instructions += instruction_loop(NULL);
        stop("wrap");
    }
    expect("wrap", 1, instructions);
}

// Counters leave out the kernel, so the script takes a pair's cycles from its time and the clock.
static void empty_pairs(void) {
    start("clock");
    add_chain(NULL);
    stop("clock");
    int empty = perf_section_id("empty");
    start("pairs");
    for (int pair = 0; pair < 10000; pair++) {
        perf_start_section(empty);
        perf_stop_section(empty);
    }
    stop("pairs");
}

// Like the self-test's kernels, the next three return the work done. Each call is short, and goes
// on where the thread's last call ended.
static double stream_slice(const struct buffer *buffer) {
    static _Thread_local size_t offset;
    struct buffer slice = {buffer->words + offset / sizeof *buffer->words, SLICE_BYTES};
    offset = (offset + SLICE_BYTES) % buffer->bytes;
    return update_stream(&slice);
}

static double chase_pointers(const struct buffer *buffer) {
    enum { HOPS = 5000 };
    static _Thread_local uint64_t position;
    uint64_t next = position;
    for (int hop = 0; hop < HOPS; hop++)
        next = buffer->words[next];
    position = next;
    return HOPS;
}

// Each thread has a counter of its own, but neighbours' counters share a cache line. The additions
// are atomic so that a store buffer cannot hide the line's transfers.
static double share_a_line(const struct buffer *buffer __attribute__((unused))) {
    enum { COUNTERS = 1024, ADDITIONS = 1000 };
    static _Alignas(256) atomic_long counters[COUNTERS];
    atomic_long *own = &counters[omp_get_thread_num() % COUNTERS];
    for (int addition = 0; addition < ADDITIONS; addition++)
        atomic_fetch_add_explicit(own, 1, memory_order_relaxed);
    return ADDITIONS;
}

static const struct bottleneck {
    const char *name;
    kernel *run;
    int least_threads;
} bottlenecks[] = {
    {"streaming", stream_slice, 1},     {"pointer_chase", chase_pointers, 1},
    {"dependent_chain", fma_chain, 1},  {"random_branches", random_branches, 1},
    {"scalar_code", scalar_fma, 1},     {"vector_code", fastest_fma, 1},
    {"false_sharing", share_a_line, 2},
};

// A fixed time, not a fixed amount of work, keeps the threads balanced and bounds the whole check.
static void run_bottlenecks(double seconds, size_t bytes_each) {
#pragma omp parallel
    {
        int threads = omp_get_num_threads();
        struct buffer buffer = allocate_buffer(bytes_each);
        if (!buffer.words) {
            perror("perf-helper-check-kernels");
            exit(1);
        }
        for (size_t i = 0; i < sizeof bottlenecks / sizeof *bottlenecks; i++) {
            const struct bottleneck *each = &bottlenecks[i];
            // The first call warms up, and gives 0 if this CPU cannot run the kernel.
            if (threads < each->least_threads || each->run(&buffer) == 0)
                continue;
#pragma omp barrier
            start(each->name);
            double end = omp_get_wtime() + seconds;
            do
                each->run(&buffer);
            while (omp_get_wtime() < end);
            stop(each->name);
        }
        free(buffer.words);
    }
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    if (strcmp(mode, "one") == 0)
        one_section();
    else if (strcmp(mode, "known") == 0)
        known_sections();
    else if (strcmp(mode, "wrap") == 0)
        wrap_counter();
    else if (strcmp(mode, "pairs") == 0)
        empty_pairs();
    else if (strcmp(mode, "bottlenecks") == 0)
        run_bottlenecks(0.2, stream_bytes(omp_get_max_threads()));
    else if (strcmp(mode, "quick") == 0)
        run_bottlenecks(0, SLICE_BYTES);
    else {
        fputs(usage, stderr);
        return 2;
    }
    fflush(stdout);
    perf_finalize();
    return 0;
}
