// Reports one region to an OMPT tool as libomp 7 and 8 do. Every barrier has kind 1, and a worker
// does not hear of the closing one's end until the next region.
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>

enum { PARALLEL_BEGIN = 3, PARALLEL_END = 4, IMPLICIT_TASK = 7, SYNC_WAIT = 16, EVENTS };
enum { BEGIN = 1, END = 2, BARRIER = 1 };

typedef void callback(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);
static callback *callbacks[EVENTS];
static uint64_t region_data;
#define REGION ((uintptr_t)&region_data)

static int set_callback(int event, callback *function) {
    callbacks[event] = function;
    return 1;
}

static void *look_up(void) {
    return set_callback;
}

static void *work(void *unused) {
    uint64_t task_data = 0;
    uintptr_t task = (uintptr_t)&task_data;
    callbacks[IMPLICIT_TASK](BEGIN, REGION, task, 2, 1, 0);
    callbacks[SYNC_WAIT](BARRIER, BEGIN, REGION, task, (uintptr_t)work, 0);
    callbacks[SYNC_WAIT](BARRIER, END, REGION, task, (uintptr_t)work, 0);
    callbacks[SYNC_WAIT](BARRIER, BEGIN, REGION, task, 0, 0);
    return unused;
}

int main(void) {
    int (**(*start_tool)(void))(void *) = dlsym(RTLD_DEFAULT, "ompt_start_tool");
    (*start_tool())(look_up);
    pthread_t worker;
    callbacks[PARALLEL_BEGIN](0, 0, REGION, 2, 0, (uintptr_t)main + 1);
    pthread_create(&worker, NULL, work, NULL);
    pthread_join(worker, NULL);
    callbacks[PARALLEL_END](REGION, 0, 0, 0, 0, 0);
    return 0;
}
