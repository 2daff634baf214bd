// A stand-in for a runtime that has Fujitsu's entry point and no GOMP_parallel, with a program that
// makes team calls on it. Its teams have three threads.
#include "perf_helper.h"

#include <pthread.h>
#include <stdint.h>

enum { TEAM = 3 };
static _Thread_local int level, number;
static void (*team_body)(void *), *team_data;

int omp_in_parallel(void) {
    return level;
}

int omp_get_level(void) {
    return level;
}

int omp_get_team_size(int of_level) {
    return of_level ? TEAM : 1;
}

int omp_get_ancestor_thread_num(int of_level) {
    return of_level ? number : 0;
}

static void *run_member(void *its_number) {
    number = (int)(intptr_t)its_number;
    level = 1;
    team_body(team_data);
    level = 0;
    return NULL;
}

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): Fujitsu's name.
void __jwe_opar(void (*body)(void *), void *data, long flags, long threads) {
    (void)flags, (void)threads;
    team_body = body;
    team_data = data;
    run_member(0);
    for (intptr_t member = 1; member < TEAM; member++) {
        pthread_t thread;
        pthread_create(&thread, NULL, run_member, (void *)member);
        pthread_join(thread, NULL);
    }
}

int main(void) {
    int failed = perf_start_team_section(1) + perf_stop_team_section(1);
    perf_finalize();
    return failed;
}
