#include "group.h"

#include <errno.h>

static bool restart_clocks(struct ph_group *group, uint64_t *snapshot) {
    if (ph_read(group->descriptors[0].fd, snapshot, group->bytes) != group->bytes)
        return false;
    group->running = snapshot[PH_READ_RUNNING];
    group->missed = snapshot[PH_READ_ENABLED] - group->running;
    return true;
}

static void close_first(struct ph_group *group, int count) {
    ph_user_unmap(&group->user);
    while (count-- > 0) {
        ph_descriptor_close(&group->descriptors[count]);
        group->descriptors[count].fd = -1;
    }
}

void ph_group_close(struct ph_group *group) {
    close_first(group, group->count);
}

// Opening proves nothing: the kernel's check ignores a disabled leader and every other user of
// the PMU. Only a trial read shows that the group fits.
static int enable(struct ph_group *group, bool must_run) {
    uint64_t snapshot[PH_READ_VALUES + PH_GROUP_EVENTS] = {0};
    group->bytes = (PH_READ_VALUES + group->count) * (long)sizeof *snapshot;
    ph_descriptor_enable(&group->descriptors[0]);
    if (restart_clocks(group, snapshot) && (!must_run || ph_group_read(group, snapshot)))
        return 0;
    ph_group_close(group);
    return EBUSY;
}

// Opens and starts all the members, or nothing. Returns 0 or an errno.
static int start(struct ph_group *group, const struct ph_events *events, const struct ph_cpu *cpu) {
    bool from_user = !cpu->no_user_reads;
    for (int i = 0; i < group->count; i++) {
        const struct ph_event *event = &events->at[group->members[i]];
        from_user = from_user && event->kind == PH_CORE && !event->encoding.config[1];
    }
    for (int i = 0; i < group->count; i++) {
        struct ph_event event = events->at[group->members[i]];
        event.encoding.config[1] |= from_user ? PH_RDPMC : 0;
        int leader = i ? group->descriptors[0].fd : -1;
        int error = ph_descriptor_open(&group->descriptors[i], &event, -1, leader);
        if (error) {
            close_first(group, i);
            return error;
        }
    }
    if (group->count == 0)
        return 0;
    group->map_failed = from_user && !ph_user_map(&group->user, group->descriptors, group->count);
    // With several core types, this thread may just be on another one for now.
    int error = enable(group, !cpu->mixed);
    if (!ph_user_refresh(&group->user))
        ph_user_unmap(&group->user);
    return error;
}

int ph_group_open_host(struct ph_group *group, const struct ph_event *event, int cpu) {
    *group = (struct ph_group){.count = 1};
    int error = ph_descriptor_open(&group->descriptors[0], event, cpu, -1);
    return error ? error : enable(group, true);
}

static int try_out(struct ph_group group, const struct ph_events *events,
                   const struct ph_cpu *cpu) {
    int error = start(&group, events, cpu);
    if (!error)
        ph_group_close(&group);
    return error;
}

// Adds the event to the closed group if they run together, and otherwise finds out why not.
static void admit(struct ph_group *group, uint8_t place, const struct ph_events *events,
                  const struct ph_cpu *cpu, struct ph_verdict *verdict) {
    if (group->count == PH_GROUP_EVENTS) {
        ph_refuse(verdict, PH_OVER_LIMIT, "A group holds %d events at most. Use another run.",
                  PH_GROUP_EVENTS);
        return;
    }
    group->members[group->count++] = place;
    int error = try_out(*group, events, cpu);
    if (!error)
        return;
    group->count--;
    if (error != EMFILE && error != ENFILE)
        error = try_out((struct ph_group){.count = 1, .members = {place}}, events, cpu);
    if (error)
        ph_diagnose(verdict, &events->at[place], error);
    else
        ph_refuse(verdict, PH_NO_COUNTER,
                  "No counter is left after the events before. Use another run: `perf-helper run` "
                  "plans them, and `perf-helper doctor` shows how many counters are free.");
}

static bool wanted(const struct ph_event *event) {
    return !event->verdict.problem && event->kind != PH_HOST;
}

void ph_group_open(struct ph_group *group, struct ph_events *events, const struct ph_cpu *cpu,
                   struct ph_verdict *shortfall) {
    *group = (struct ph_group){0};
    bool fits = true;
    for (int place = 0; place < events->count && fits; place++) {
        if (!wanted(&events->at[place]))
            continue;
        fits = group->count < PH_GROUP_EVENTS;
        if (fits)
            group->members[group->count++] = (uint8_t)place;
    }
    if (fits && start(group, events, cpu) == 0)
        return;

    *group = (struct ph_group){0};
    for (int place = 0; place < events->count; place++)
        if (wanted(&events->at[place]))
            admit(group, (uint8_t)place, events, cpu,
                  shortfall ? shortfall : &events->at[place].verdict);
    int error = start(group, events, cpu);
    for (; error && group->count > 0; group->count--) { // Something changed since the trials.
        struct ph_event *event = &events->at[group->members[group->count - 1]];
        ph_diagnose(shortfall ? shortfall : &event->verdict, event, error);
    }
}

enum ph_problem ph_group_recover(struct ph_group *group, uint64_t *snapshot, bool *valid) {
    int saved = errno;
    enum ph_problem problem = PH_OTHER_CORE;
    if (!ph_descriptor_is_ours(&group->descriptors[0])) {
        group->descriptors[0].fd = -1;
        *valid = false;
        problem = PH_CLOSED;
    } else if (!(*valid = restart_clocks(group, snapshot))) {
        // The group stays in its error state until it is enabled again.
        ph_descriptor_enable(&group->descriptors[0]);
        *valid = restart_clocks(group, snapshot);
        problem = PH_COUNTERS_LOST;
    }
    errno = saved;
    return problem;
}
