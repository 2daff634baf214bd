// Host-wide events: a group of one for every instance of the PMU and every CPU of its cpumask.
#include "group.h"

static struct {
    pthread_mutex_t mutex;
    struct ph_arena memory;
    int event_count;
    struct host_event {
        struct host_counter {
            struct ph_group group;
            struct host_counter *next;
        } * counters;
        uint64_t breaks; // How often a counter has stopped, and why it last did.
        enum ph_message lost;
    } events[PH_LIST_EVENTS];
} host;

static void open_instance(struct host_event *opened, struct ph_event *event,
                          const char *directory) {
    char cpumask[1024];
    if (!ph_pmu_encode(event, directory))
        return;
    if (!ph_read_line(cpumask, sizeof cpumask, "%s/cpumask", directory) || !*cpumask)
        ph_refuse(&event->refusal, PH_OFFLINE_PMU, directory);
    long cpu, last;
    for (const char *list = cpumask; ph_next_range(&list, &cpu, &last);) {
        for (; cpu <= last && !event->refusal.cause; cpu++, event->instances++) {
            struct host_counter *counter = ph_allocate(&host.memory, sizeof *counter);
            int error = ENOMEM;
            if (counter) {
                *counter = (struct host_counter){{.count = 1}, opened->counters};
                opened->counters = counter;
                error = ph_group_open_member(&counter->group, 0, event, (int)cpu);
            }
            if (error || (error = ph_group_enable(&counter->group, true)))
                ph_explain_error(&event->refusal, event, error);
        }
    }
}

static void close_event(struct host_event *event) {
    for (; event->counters; event->counters = event->counters->next)
        ph_group_close(&event->counters->group, false);
}

bool ph_host_open(struct ph_events *events) {
    pthread_mutex_init(&host.mutex, NULL); // Afresh, as a fork may have copied it locked.
    for (int index = 0; index < events->count; index++) {
        struct ph_event *event = &events->at[index];
        glob_t instances;
        if (event->kind != PH_HOST || event->refusal.cause)
            continue;
        // If every rank opened them, a few ranks would use up the PMU's counters.
        if (ph_launch().rank_on_host > 0) {
            ph_refuse(&event->refusal, PH_OTHER_RANK);
        } else if (ph_pmu_instances(event, &instances)) {
            for (size_t i = 0; i < instances.gl_pathc && !event->refusal.cause; i++)
                open_instance(&host.events[index], event, instances.gl_pathv[i]);
            globfree(&instances);
        }
        // All instances or none: a sum over some channels would be mistaken for the total.
        if (event->refusal.cause)
            close_event(&host.events[index]);
        else
            host.event_count = index + 1;
    }
    return host.event_count > 0;
}

void ph_host_close(void) {
    for (int index = 0; index < host.event_count; index++)
        close_event(&host.events[index]);
    ph_arena_free(host.memory);
    host.memory = (struct ph_arena){0};
    host.event_count = 0;
}

static void read_host_event(struct ph_host_totals *totals, int index, bool entering) {
    struct host_event *event = &host.events[index];
    uint64_t sum = 0;
    for (struct host_counter *counter = event->counters; counter; counter = counter->next) {
        uint64_t values[PH_READ_VALUES + 1] = {0};
        bool valid;
        enum ph_message lost = ph_group_read_slowly(&counter->group, values, &valid);
        if (lost) {
            event->lost = lost == PH_OTHER_CORE ? PH_COUNTERS_LOST : lost;
            event->breaks++;
        }
        if (!valid || (!entering && event->breaks != totals->events[index].breaks))
            totals->events[index].gap = event->lost;
        sum += values[PH_READ_VALUES];
    }
    totals->events[index].total += entering ? 0 : sum - totals->events[index].start;
    totals->events[index].start = sum;
    totals->events[index].breaks = event->breaks;
}

// The clock is read before the counters at both ends, so that it spans as long as each of them.
void ph_host_read(struct ph_host_totals **slot, bool entering) {
    pthread_mutex_lock(&host.mutex);
    if (!*slot && entering)
        *slot =
            ph_allocate(&host.memory, sizeof **slot + host.event_count * sizeof *(*slot)->events);
    struct ph_host_totals *totals = *slot;
    if (totals && (entering ? totals->threads++ : --totals->threads) == 0) {
        uint64_t now = ph_ticks();
        totals->ticks += entering ? 0 : now - totals->began;
        totals->began = now;
        for (int index = 0; index < host.event_count; index++)
            read_host_event(totals, index, entering);
    }
    pthread_mutex_unlock(&host.mutex);
}
