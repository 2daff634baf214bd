#include "other_threads.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

// Never freed. A new thread takes the entry of one that has ended.
struct known_thread {
    struct known_thread *next;
    _Atomic clockid_t cpu_clock; // 0 once it has ended
};

PER_THREAD bool ph_thread_is_known;
static struct known_thread *_Atomic known_threads;
static _Atomic uint64_t ended_threads_ns;
static pthread_key_t thread_end;

static void on_thread_end(void *entry) {
    ended_threads_ns += ph_clock(CLOCK_THREAD_CPUTIME_ID);
    ((struct known_thread *)entry)->cpu_clock = 0;
}

static void after_fork_in_child(void) {
    known_threads = NULL;
    ended_threads_ns = 0;
    ph_add_known_thread();
}

static void prepare_once(void) {
    pthread_key_create(&thread_end, on_thread_end);
    pthread_atfork(NULL, NULL, after_fork_in_child);
}

static struct known_thread *take_entry(clockid_t clock) {
    for (struct known_thread *entry = known_threads; entry; entry = entry->next) {
        clockid_t ended = 0;
        if (atomic_compare_exchange_strong(&entry->cpu_clock, &ended, clock))
            return entry;
    }
    struct known_thread *entry = calloc(1, sizeof *entry);
    if (entry) {
        entry->cpu_clock = clock;
        while (!atomic_compare_exchange_weak(&known_threads, &entry->next, entry))
            continue;
    }
    return entry;
}

void ph_add_known_thread(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare_once);
    clockid_t clock;
    if (pthread_getcpuclockid(pthread_self(), &clock) == 0)
        pthread_setspecific(thread_end, take_entry(clock));
    ph_thread_is_known = true;
}

__attribute__((constructor)) static void note_main_thread(void) {
    if (!ph_thread_is_known)
        ph_add_known_thread();
}

uint64_t ph_other_threads_cpu_ns(void) {
    uint64_t all = ph_clock(CLOCK_PROCESS_CPUTIME_ID), known = 0;
    for (const struct known_thread *entry = known_threads; entry; entry = entry->next) {
        clockid_t clock = entry->cpu_clock;
        known += clock ? ph_clock(clock) : 0;
    }
    known += ended_threads_ns;
    return all > known ? all - known : 0;
}
