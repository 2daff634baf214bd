#include "uncore.h"

#include "clock.h"
#include "group.h"
#include "launcher.h"
#include "pmu.h"
#include "sysfs.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct tally {
    uint64_t start, total;
    enum ph_problem gap;
};

// One event, on every instance of its PMU and every CPU of their cpumasks.
struct host_event {
    struct ph_group *counters; // Each a group of one.
    int count;
    struct tally tallies[PH_SECTIONS];
};

static struct {
    pthread_mutex_t mutex;
    int places;
    struct host_event *events[PH_LIST_EVENTS];
    struct {
        int threads;
        uint64_t began, ticks;
    } sections[PH_SECTIONS];
} host;

static bool add_counter(struct host_event *opened, struct ph_event *event, int cpu) {
    struct ph_group *grown = realloc(opened->counters, (opened->count + 1) * sizeof *grown);
    if (!grown)
        return ph_refuse(&event->verdict, PH_NO_MEMORY, "Out of memory.");
    opened->counters = grown;
    int error = ph_group_open_host(&grown[opened->count], event, cpu);
    if (error)
        ph_diagnose(&event->verdict, event, error);
    else
        opened->count++;
    return !error;
}

static bool add_instance(struct host_event *opened, struct ph_event *event, const char *directory) {
    char cpumask[1024];
    if (!ph_pmu_encode(event, directory))
        return false;
    if (!ph_read_line(cpumask, sizeof cpumask, "%s/cpumask", directory) || !*cpumask)
        return ph_refuse(&event->verdict, PH_MISSING_PMU,
                         "%s has no CPU to read it from. Bring that socket online.", directory);
    long first, last;
    for (const char *list = cpumask; ph_next_range(&list, &first, &last);)
        for (long cpu = first; cpu <= last; cpu++)
            if (!add_counter(opened, event, (int)cpu))
                return false;
    return true;
}

static void close_event(struct host_event *opened) {
    for (int i = 0; i < opened->count; i++)
        ph_group_close(&opened->counters[i]);
    free(opened->counters);
    free(opened);
}

// All instances or none: a sum over some channels would pass for the whole.
static struct host_event *open_event(struct ph_event *event) {
    struct host_event *opened = calloc(1, sizeof *opened);
    glob_t instances;
    if (!opened) {
        ph_refuse(&event->verdict, PH_NO_MEMORY, "Out of memory.");
        return NULL;
    }
    if (ph_pmu_instances(event, &instances)) {
        for (size_t i = 0; i < instances.gl_pathc && !event->verdict.problem; i++)
            add_instance(opened, event, instances.gl_pathv[i]);
        globfree(&instances);
    }
    event->instances = opened->count;
    if (!event->verdict.problem)
        return opened;
    close_event(opened);
    return NULL;
}

bool ph_uncore_open(struct ph_events *events) {
    pthread_mutex_init(&host.mutex, NULL); // Afresh, as a fork may have copied it locked.
    for (int place = 0; place < events->count; place++) {
        struct ph_event *event = &events->at[place];
        if (event->kind != PH_HOST || event->verdict.problem)
            continue;
        // If every rank opened them, a few ranks would use up the PMU's counters.
        if (ph_rank_on_host() > 0)
            ph_refuse(&event->verdict, PH_OTHER_RANK, "The first rank on each host counts this.");
        else if ((host.events[place] = open_event(event)))
            host.places = place + 1;
    }
    return host.places > 0;
}

void ph_uncore_close(void) {
    for (int place = 0; place < host.places; place++)
        if (host.events[place])
            close_event(host.events[place]);
    memset(&host, 0, sizeof host);
}

static void withhold_open_sections(struct host_event *event, enum ph_problem problem) {
    for (int section = 0; section < PH_SECTIONS; section++)
        if (host.sections[section].threads > 0)
            event->tallies[section].gap = problem;
}

// Notes any break in the sections that are open, and an unreadable counter in `tally` too.
static uint64_t read_sum(struct host_event *event, struct tally *tally) {
    uint64_t sum = 0;
    for (struct ph_group *one = event->counters; one < event->counters + event->count; one++) {
        uint64_t snapshot[PH_READ_VALUES + 1] = {0};
        if (!ph_group_read(one, snapshot)) {
            bool valid;
            enum ph_problem problem = ph_group_recover(one, snapshot, &valid);
            problem = problem == PH_OTHER_CORE ? PH_COUNTERS_LOST : problem;
            withhold_open_sections(event, problem);
            if (!valid)
                tally->gap = problem;
        }
        sum += snapshot[PH_READ_VALUES];
    }
    return sum;
}

void ph_uncore_enter(int section) {
    pthread_mutex_lock(&host.mutex);
    if (host.sections[section].threads == 0) {
        host.sections[section].began = ph_ticks();
        for (struct host_event **event = host.events; event < host.events + host.places; event++)
            if (*event)
                (*event)->tallies[section].start = read_sum(*event, &(*event)->tallies[section]);
    }
    host.sections[section].threads++;
    pthread_mutex_unlock(&host.mutex);
}

// The clock is read before the counters at both ends, so that it spans as long as each of them.
void ph_uncore_leave(int section) {
    pthread_mutex_lock(&host.mutex);
    if (host.sections[section].threads == 1) {
        host.sections[section].ticks += ph_ticks() - host.sections[section].began;
        for (struct host_event **event = host.events; event < host.events + host.places; event++) {
            struct tally *tally = *event ? &(*event)->tallies[section] : NULL;
            if (tally)
                tally->total += read_sum(*event, tally) - tally->start;
        }
    }
    host.sections[section].threads--;
    pthread_mutex_unlock(&host.mutex);
}

void ph_uncore_clear(int section) {
    host.sections[section].ticks = 0;
    for (int place = 0; place < host.places; place++)
        if (host.events[place])
            host.events[place]->tallies[section] = (struct tally){0};
}

uint64_t ph_uncore_ticks(int section) {
    return host.sections[section].ticks;
}

enum ph_problem ph_uncore_count(int section, int place, uint64_t *count) {
    const struct tally *tally = &host.events[place]->tallies[section];
    *count = tally->total;
    // While one thread stays inside, the calls that others complete are never read.
    return host.sections[section].threads > 0 ? PH_LEFT_OPEN : tally->gap;
}
