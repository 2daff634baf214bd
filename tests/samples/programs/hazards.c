// What a sampler could disturb or get wrong. The first argument names the case.
#include "running_time.h"

#include <dlfcn.h>
#include <errno.h>
#include <math.h>
#include <perf_helper.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile sig_atomic_t signals;

static double cpu_ms(void) {
    return (double)running_ns() / 1e6;
}

__attribute__((noinline)) void burn(double ms) {
    for (double end = cpu_ms() + ms; cpu_ms() < end;)
        for (volatile int i = 0; i < 10000; i++)
            continue;
}

static void count_signal(int number) {
    (void)number;
    signals++;
}

static void sleep_often(void) {
    int interrupted = 0;
    for (int i = 0; i < 1000; i++) {
        burn(0.05);
        interrupted += ppoll(NULL, 0, &(struct timespec){0, 20000}, NULL) < 0 && errno == EINTR;
    }
    printf("interrupted %d\n", interrupted);
}

static void own_handler(void) {
    burn(20);
    printf("default %d\n", signal(SIGURG, count_signal) == SIG_DFL);
    burn(20);
    raise(SIGURG);
    printf("signals %d\n", signals);
}

static void own_timer(void) {
    for (int number = 1; number < 32; number++)
        signal(number, SIG_DFL);
    for (int i = 0; i < 20000; i++) // So often that a timer fires in between.
        signal(SIGURG, SIG_DFL);
    signal(SIGPROF, count_signal);
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_usec = 10000}, NULL);
    burn(100);
    printf("signals %d\n", signals);
}

static void block_signals(void) {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    burn(100);
}

static void in_child(void) {
    burn(50);
    if (fork() == 0) {
        perf_start_section(2);
        burn(50);
        perf_stop_section(2);
    }
    wait(NULL);
}

// The second library gets the addresses of the first.
static void plugins(void) {
    for (int i = 0; i < 2; i++) {
        void *library = dlopen(i ? "./two.so" : "./one.so", RTLD_NOW);
        ((void (*)(void))dlsym(library, i ? "two" : "one"))();
        dlclose(library);
    }
}

__attribute__((noinline)) static void use_libm(void) {
    for (double end = cpu_ms() + 100; cpu_ms() < end;)
        for (volatile int i = 0; i < 1000; i++)
            signals += tgamma(i * 0.01 + 0.5) < 0; // calls libm
}

static void many_addresses(void) {
    for (double end = cpu_ms() + 1000; cpu_ms() < end;)
        __asm__ volatile(".rept 400000\n\tnop\n\t.endr");
}

static void *library_thread(void *unused) {
    burn(60);
    return unused;
}

static void threads_at_once(void) {
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, library_thread, NULL);
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
}

static void threads_in_turn(void) {
    for (int i = 0; i < 2; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, library_thread, NULL);
        pthread_join(thread, NULL);
    }
}

int main(int count, char **words) {
#define CASE(name) strcmp(words[1], #name) ? (void)0 : name()
    if (count > 2) // Outside the section.
        burn(40);
    perf_start_section(1);
    CASE(sleep_often), CASE(own_handler), CASE(own_timer), CASE(block_signals), CASE(in_child);
    CASE(plugins), CASE(use_libm), CASE(many_addresses);
    CASE(threads_at_once), CASE(threads_in_turn);
    if (strcmp(words[1], "asleep") == 0)
        burn(50), usleep(200000);
    while (strcmp(words[1], "killed") == 0)
        burn(100), raise(SIGTERM);
    perf_stop_section(1);
    perf_finalize();
}
