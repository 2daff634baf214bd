// Runs the steps given as arguments, so that a test can stage any order of calls:
//
//   steps init start:1 omp:3 [ start:2 work:10 stop:2 ] stop:1 finalize
//
// An id of @NAME is that of perf_section_id. A call that fails prints "STEP failed". A unit of work
// is 100,000 instructions on arm64, or under WORK=faults 100 page faults.
#include "mishaps.h"
#include "perf_helper.h"

#include <locale.h>
#include <omp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static bool by_faults;
static pthread_barrier_t meeting;
static atomic_long arrivals; // `arrive` adds one, and `await:N` waits until there are N.

struct block {
    char **steps;
    long index; // Of the thread in its team.
};

static void run(struct block block);

// Hidden from sanitizers, whose shadow memory would fault too.
__attribute__((no_sanitize("address", "thread"))) static void work(long units) {
    if (by_faults) {
        size_t page = (size_t)sysconf(_SC_PAGESIZE), bytes = 100 * (size_t)units * page;
        char *fresh = (char *)syscall(SYS_mmap, NULL, bytes, PROT_WRITE,
                                      MAP_PRIVATE | MAP_ANONYMOUS, -1L, 0L);
        madvise(fresh, bytes, MADV_NOHUGEPAGE);
        for (size_t at = 0; at < bytes; at += page)
            ((volatile char *)fresh)[at] = 1;
        syscall(SYS_munmap, fresh, bytes);
        return;
    }
#ifdef __aarch64__
    // A turn has 100 instructions, because QEMU runs a short loop slowly.
    long turns = 1000 * units;
    __asm__ volatile("1: .rept 98\n nop\n .endr\n subs %0, %0, 1\n b.ne 1b" : "+r"(turns) : : "cc");
#endif
}

static void *run_thread(void *block) {
    run(*(struct block *)block);
    return NULL;
}

static void run_threads(char **steps, long count, bool wait) {
    static struct {
        pthread_t thread;
        struct block block;
    } workers[1000];
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 20);
    pthread_barrier_init(&meeting, NULL, (unsigned)count);
    for (long i = 0; i < count; i++) {
        workers[i].block = (struct block){steps, i};
        if (pthread_create(&workers[i].thread, &small, run_thread, &workers[i].block) != 0)
            abort();
        if (!wait)
            pthread_detach(workers[i].thread);
    }
    for (long i = 0; i < count && wait; i++)
        pthread_join(workers[i].thread, NULL);
}

static void run_children(char **steps, long count) {
    fflush(stdout);
    for (long i = 0; i < count; i++) {
        if (fork() == 0) {
            run((struct block){steps, i});
            exit(0);
        }
    }
    for (int status; wait(&status) > 0;)
        printf("child status %d\n", status);
}

// Sections named n0, n1, ... one after another, or each inside the last.
static int mark_names(long first, long count, bool nested) {
    int failures = 0;
    for (long i = first; i < count; i++) {
        char name[32];
        snprintf(name, sizeof name, "n%ld", i);
        failures += perf_start_section(perf_section_id(name)) != 0;
        failures += nested ? mark_names(i + 1, count, true) : 0;
        perf_stop_section(perf_section_id(name));
        if (nested)
            break;
    }
    return failures;
}

// Prints the CPU time that it took, which is far more than asked if the host stalls.
static void burn_cpu(long milliseconds, long index) {
    struct timespec began, now;
    long used_ns = 0;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &began);
    while (used_ns < milliseconds * 1000000) {
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
        used_ns = (now.tv_sec - began.tv_sec) * 1000000000 + now.tv_nsec - began.tv_nsec;
    }
    printf("burned%ld=%ld\n", index, used_ns);
}

#define IS(word) (strncmp(step, word, sizeof(word) - 1) == 0 && strchr(":", step[sizeof(word) - 1]))

static void run_block(const char *step, long n, struct block block) {
    if (IS("omp")) {
#pragma omp parallel num_threads(n)
        run((struct block){block.steps, omp_get_thread_num()});
    } else if (IS("threads") || IS("detached")) {
        run_threads(block.steps, n, IS("threads"));
    } else if (IS("repeat")) {
        for (long i = 0; i < n; i++)
            run(block);
    } else if (IS("only") && block.index == n) {
        run(block);
    } else if (IS("fork")) {
        run_children(block.steps, n ? n : 1);
    }
}

static int run_step(const char *step, long n, const char *text, long index) {
    if (IS("start"))
        return perf_start_section((int)n);
    if (IS("stop"))
        return perf_stop_section((int)n);
    if (IS("team-start"))
        return perf_start_team_section((int)n);
    if (IS("team-stop"))
        return perf_stop_team_section((int)n);
    if (IS("init"))
        return perf_initialize();
    if (IS("name"))
        return perf_name_section((int)n, *text ? text + 1 : NULL);
    if (IS("id"))
        return printf("id=%ld\n", n) < 0;
    if (IS("names") || IS("nested-names"))
        return printf("refused=%d\n", mark_names(0, n, IS("nested-names"))) < 0;
    if (IS("system"))
        return fflush(stdout) || system(text);
    if (IS("exec"))
        return execlp("sh", "sh", "-c", text, NULL);
    if (IS("locale"))
        return !setlocale(LC_ALL, "") || printf("%.1f\n", 1.5) < 0;
    if (IS("exit"))
        exit((int)n);
    if (IS("work") || IS("share")) // A share grows with the thread's index.
        work(IS("work") ? n : n * (index + 1));
    else if (IS("pairs"))
        while (n-- > 0 && perf_start_section(9) == 0)
            perf_stop_section(9);
    else if (IS("set-threads"))
        omp_set_num_threads((int)n);
    else if (IS("burn"))
        burn_cpu(n, index);
    else if (IS("meet"))
        pthread_barrier_wait(&meeting);
    else if (IS("arrive"))
        arrivals++;
    else if (IS("await"))
        while (arrivals < n)
            usleep(1000);
    else if (IS("sleep"))
        usleep(1000 * (unsigned)n);
    else if (IS("finalize"))
        perf_finalize();
    else
        return stage_mishap(step, n);
    return 0;
}

static void run(struct block block) {
    for (char **at = block.steps; *at && **at != ']'; at++) {
        char *colon = strchr(*at, ':'), *text = "";
        long n = colon ? strtol(colon + 1, &text, 10) : 0;
        if (*text == '@')
            n = perf_section_id(text + 1);
        if (at[1] && *at[1] == '[') {
            run_block(*at, n, (struct block){at + 2, block.index});
            int depth = 0;
            do {
                at++;
                if (!*at)
                    abort();
                depth += (**at == '[') - (**at == ']');
            } while (depth > 0);
        } else if (run_step(*at, n, text, block.index) != 0) {
            printf("%s failed\n", *at);
        }
    }
}

int main(int argc, char **argv) {
    by_faults = getenv("WORK");
    if (argc > 1)
        run((struct block){argv + 1, 0});
    return 0;
}
