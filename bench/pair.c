// Times empty start/stop pairs. usage: pair perf_helper|papi|papi-regions|read THREADS PAIRS
//
// Prints `ns=` for one pair, from the fastest batch of the slowest thread. Where the first event
// is known here it prints `added=`, its count in an empty section; the libraries log their own.
#include "perf_helper.h"

#include <linux/perf_event.h>
#include <omp.h>
#include <papi.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { BATCHES = 25, MOST_EVENTS = 16 };
static long pairs;

static void require(int succeeded, const char *what) {
    if (succeeded)
        return;
    fprintf(stderr, "%s failed\n", what);
    exit(1);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return 1e9 * (double)time.tv_sec + (double)time.tv_nsec;
}

// A macro, so that nothing but the loop's own two instructions is timed with the pair.
#define TIME_PAIRS(fastest, pair)                                                                  \
    for (int batch = 0; batch < BATCHES; batch++) {                                                \
        double began = now();                                                                      \
        for (long left = pairs; left > 0; left--) {                                                \
            pair;                                                                                  \
        }                                                                                          \
        double ns = (now() - began) / (double)pairs;                                               \
        (fastest) = batch == 0 || ns < (fastest) ? ns : (fastest);                                 \
    }

struct cost {
    double ns;
    long long added;
};

static struct cost time_perf_helper(void) {
    struct cost cost = {0, -1};
    TIME_PAIRS(cost.ns, (perf_start_section(1), perf_stop_section(1)))
    return cost;
}

static char *events(void) {
    const char *list = getenv("BENCH_EVENTS");
    return strdup(list ? list : "");
}

static struct cost time_papi(void) {
    struct cost cost = {0};
    int set = PAPI_NULL;
    long long before[MOST_EVENTS], after[MOST_EVENTS];
    require(PAPI_create_eventset(&set) == PAPI_OK, "PAPI_create_eventset");
    char *list = events(), *rest = list;
    for (char *name; (name = strsep(&rest, ","));)
        require(PAPI_add_named_event(set, name) == PAPI_OK, name);
    free(list);
    require(PAPI_start(set) == PAPI_OK, "PAPI_start");
    TIME_PAIRS(cost.ns, (PAPI_read(set, before), PAPI_read(set, after)))
    PAPI_read(set, before);
    require(PAPI_read(set, after) == PAPI_OK, "PAPI_read");
    cost.added = after[0] - before[0];
    return cost;
}

static struct cost time_papi_regions(void) {
    struct cost cost = {0, -1};
    require(PAPI_hl_region_begin("warm") == PAPI_OK, "PAPI_hl_region_begin");
    PAPI_hl_region_end("warm");
    TIME_PAIRS(cost.ns, (PAPI_hl_region_begin("empty"), PAPI_hl_region_end("empty")))
    return cost;
}

// The floor: one group, read twice. Events are TYPE:CONFIG.
static struct cost time_read(void) {
    struct cost cost = {0};
    int leader = -1;
    uint64_t before[3 + MOST_EVENTS] = {0}, after[3 + MOST_EVENTS] = {0};
    char *list = events(), *rest = list;
    for (char *item; (item = strsep(&rest, ","));) {
        struct perf_event_attr attr = {
            .size = sizeof attr,
            .read_format =
                PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
            .pinned = leader < 0,
            .disabled = leader < 0,
            .exclude_kernel = 1,
            .exclude_hv = 1,
        };
        attr.type = (uint32_t)strtoul(item, &item, 0);
        attr.config = strtoull(item + 1, NULL, 0);
        int fd = (int)syscall(SYS_perf_event_open, &attr, 0, -1, leader, 0);
        require(fd >= 0, "perf_event_open");
        leader = leader < 0 ? fd : leader;
    }
    free(list);
    ioctl(leader, PERF_EVENT_IOC_ENABLE, 0);
    long bytes = 0;
    TIME_PAIRS(cost.ns,
               bytes = read(leader, before, sizeof before) + read(leader, after, sizeof after))
    require(bytes > 0, "read");
    cost.added = (long long)(after[3] - before[3]);
    return cost;
}

int main(int argc, char **argv) {
    require(argc == 4, "reading the arguments");
    pairs = strtol(argv[3], NULL, 10);
    struct cost (*measure)(void) = strcmp(argv[1], "perf_helper") == 0 ? time_perf_helper
                                   : strcmp(argv[1], "papi") == 0      ? time_papi
                                   : strcmp(argv[1], "read") == 0      ? time_read
                                                                       : time_papi_regions;
    if (measure == time_perf_helper)
        perf_initialize();
    if (measure == time_papi) {
        require(PAPI_library_init(PAPI_VER_CURRENT) == PAPI_VER_CURRENT, "PAPI_library_init");
        PAPI_thread_init(pthread_self);
    }
    double ns = 0;
    long long added = -1;
    omp_set_num_threads((int)strtol(argv[2], NULL, 10));
#pragma omp parallel reduction(max : ns, added)
    {
        struct cost cost = measure();
        ns = cost.ns;
        added = cost.added;
    }
    printf("ns=%.1f\n", ns);
    if (added >= 0)
        printf("added=%lld\n", added);
    perf_finalize();
    return 0;
}
