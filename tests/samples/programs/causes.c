// Slow loops and their cures. Each thread repeats the named function for 0.08 s of its CPU time.
#include "running_time.h"

#include <dlfcn.h>
#include <math.h>
#include <pthread.h>

#define EACH for (int i = 0; i < 16384; i++)

static _Thread_local double values[16384];
static long total;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void atomic_sum(void) {
    EACH {
#pragma omp atomic
        total += i;
    }
}

void locked_sum(void) {
    EACH {
        pthread_mutex_lock(&lock);
        total += i;
        pthread_mutex_unlock(&lock);
    }
}

// The cure for both.
void private_sum(void) {
    volatile long own = 0;
    EACH own += i;
#pragma omp atomic
    total += own;
}

void scale(void) {
    EACH values[i] = 0.5 * values[i] + 1;
}

// Its cure is -ffast-math, with which GCC calls vector functions.
void exponential(void) {
    EACH values[i] = exp(-values[i]);
}

int main(int count, char **words) {
    void (*function)(void) = dlsym(RTLD_DEFAULT, words[count - 1]);
#pragma omp parallel
    for (long end = running_ns() + 80000000; running_ns() < end;)
        function();
}
