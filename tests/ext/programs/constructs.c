// Each function opens a region through another of GCC's entry points, and prints a sum that shows
// whether all of its arguments arrived. Every region has two threads and is entered once.
#include <omp.h>
#include <stdio.h>

#define PRAGMA(text) _Pragma(#text)

// 3 + 10 + ... + 94 = 679
// NOLINTBEGIN(bugprone-macro-parentheses): a clause cannot have them.
#define LOOP(name, kind)                                                                           \
    static int name(void) {                                                                        \
        int sum = 0;                                                                               \
        PRAGMA(omp parallel for num_threads(2) kind)                                               \
        for (int i = 3; i < 100; i += 7)                                                           \
            __atomic_fetch_add(&sum, i, __ATOMIC_RELAXED);                                         \
        return sum;                                                                                \
    }
// NOLINTEND(bugprone-macro-parentheses)
LOOP(static_loop, schedule(static))
LOOP(dynamic_loop, schedule(monotonic : dynamic, 2))
LOOP(guided_loop, schedule(monotonic : guided, 2))
LOOP(runtime_loop, schedule(monotonic : runtime))
LOOP(any_dynamic_loop, schedule(nonmonotonic : dynamic, 2))
LOOP(any_guided_loop, schedule(nonmonotonic : guided, 2))
LOOP(any_runtime_loop, schedule(nonmonotonic : runtime))
LOOP(default_runtime_loop, schedule(runtime))

static int sections(void) {
    int first = 0, second = 0;
#pragma omp parallel sections num_threads(2)
    {
#pragma omp section
        first = 600;
#pragma omp section
        second = 79;
    }
    return first + second;
}

static int task_reduction(void) {
    int sum = 0;
#pragma omp parallel num_threads(2) reduction(task, + : sum)
#pragma omp single
    for (int i = 3; i < 100; i += 7) {
#pragma omp task in_reduction(+ : sum)
        sum += i;
    }
    return sum;
}

static int task_loop(void) {
    int sum = 0;
#pragma omp parallel num_threads(2)
#pragma omp single
#pragma omp taskloop shared(sum) grainsize(2)
    for (int i = 3; i < 100; i += 7)
        __atomic_fetch_add(&sum, i, __ATOMIC_RELAXED);
    return sum;
}

static int copy_private(void) {
    int sum = 1;
#pragma omp parallel num_threads(2) reduction(+ : sum)
    {
        int half = 0;
#pragma omp single copyprivate(half)
        half = 339;
        sum += half;
    }
    return sum;
}

// With OMP_CANCELLATION=true, no thread gets past the barrier.
static int cancelled(void) {
    int sum = 679;
#pragma omp parallel num_threads(2)
    {
#pragma omp cancel parallel if (omp_get_thread_num() == 1)
#pragma omp barrier
        __atomic_fetch_add(&sum, 1, __ATOMIC_RELAXED);
    }
    return sum;
}

// Outside any region.
static int orphan(void) {
    int sum = 0;
#pragma omp for schedule(dynamic)
    for (int i = 3; i < 100; i += 7)
        sum += i;
    return sum;
}

#define SHOW(function) printf("%s %d\n", #function, function())

int main(void) {
    SHOW(orphan);
    SHOW(static_loop);
    SHOW(dynamic_loop);
    SHOW(guided_loop);
    SHOW(runtime_loop);
    SHOW(any_dynamic_loop);
    SHOW(any_guided_loop);
    SHOW(any_runtime_loop);
    SHOW(default_runtime_loop);
    SHOW(sections);
    SHOW(task_reduction);
    SHOW(task_loop);
    SHOW(copy_private);
    SHOW(cancelled);
    return 7;
}
