#include "group.h"

enum { HIGHEST_FLOOR = 16384, SECCOMP_FILTERED = 2, RDPMC = 1 << 1 };

// Prefers a number above the soft limit, which the program cannot use. Failing that, it stays out
// of the top quarter. HIGHEST_FLOOR keeps the number low enough for a small table in the kernel.
int ph_descriptor_move_up(int fd) {
    struct rlimit own;
    getrlimit(RLIMIT_NOFILE, &own);
    long soft = (long)own.rlim_cur, ceiling = soft - (soft / 4 > 8 ? soft / 4 : 8);
    int moved = -1;
    if (soft <= HIGHEST_FLOOR && own.rlim_cur < own.rlim_max &&
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){own.rlim_max, own.rlim_max}) == 0) {
        moved = fcntl(fd, F_DUPFD_CLOEXEC, (int)soft);
        setrlimit(RLIMIT_NOFILE, &own);
    }
    if (moved < 0) {
        moved =
            fcntl(fd, F_DUPFD_CLOEXEC, soft / 4 < HIGHEST_FLOOR ? (int)soft / 4 : HIGHEST_FLOOR);
        if (moved >= ceiling && close(moved) == 0)
            moved = -1;
    }
    if (moved < 0 && fd < ceiling)
        return fd;
    close(fd);
    return moved;
}

long ph_descriptor_limit_for(long count, long own) {
    return (count + (own ? own : sysconf(_SC_OPEN_MAX))) * 4 / 3;
}

int ph_group_open_member(struct ph_group *group, int member, const struct ph_event *event,
                         int cpu) {
    bool user_only = event->kind == PH_CORE || event->kind == PH_SOFTWARE;
    struct perf_event_attr attr = {
        .size = sizeof attr,
        .type = event->encoding.type,
        .config = event->encoding.config[0],
        .config1 = event->encoding.config[1],
        .config2 = event->encoding.config[2],
        .read_format =
            PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
        .pinned = member == 0,
        .disabled = member == 0,
        .exclude_kernel = user_only,
        .exclude_hv = user_only,
    };
    int pid = event->kind == PH_HOST ? -1 : 0, leader = member ? group->fds[0] : -1;
    int fd = (int)syscall(SYS_perf_event_open, &attr, pid, cpu, leader, PERF_FLAG_FD_CLOEXEC);
    if (fd < 0)
        return errno;
    ioctl(fd, PERF_EVENT_IOC_ID, &group->ids[member]);
    group->fds[member] = ph_descriptor_move_up(fd);
    return group->fds[member] < 0 ? EMFILE : 0;
}

static bool is_ours(struct ph_group *group, int member) {
    uint64_t id = 0;
    if (ioctl(group->fds[member], PERF_EVENT_IOC_ID, &id) != 0 || id != group->ids[member])
        group->fds[member] = -1;
    return group->fds[member] >= 0;
}

void ph_group_close(struct ph_group *group, bool forked) {
    if (!forked)
        ph_registers_unmap(group);
    ph_own_bytes_read += group->reads * group->bytes;
    group->reads = 0;
    for (int member = group->count - 1; member >= 0; member--) {
        if (group->ids[member] && is_ours(group, member))
            close(group->fds[member]);
        group->ids[member] = 0;
    }
}

static bool has_pmu(void) {
    static const struct ph_event cycles = {
        .kind = PH_CORE, .encoding = {PERF_TYPE_HARDWARE, {PERF_COUNT_HW_CPU_CYCLES}}};
    struct ph_group trial = {.count = 1};
    int error = ph_group_open_member(&trial, 0, &cycles, -1);
    ph_group_close(&trial, false);
    return !error;
}

void ph_explain_error(struct ph_refusal *refusal, const struct ph_event *event, int error) {
    long allowed = event->kind == PH_HOST ? 0 : event->kind == PH_WITH_KERNEL ? 1 : 2;
    long paranoid = ph_read_number(allowed, "/proc/sys/kernel", "perf_event_paranoid");
    bool denied = error == EACCES || error == EPERM || error == ENOSYS;
    if (error == EMFILE || error == ENFILE)
        ph_refuse(refusal, PH_NO_DESCRIPTOR, ph_descriptor_limit_for(PH_SET_EVENTS, 0));
    else if (error == EACCES && paranoid > allowed)
        ph_refuse(refusal, PH_PARANOID, paranoid, allowed, allowed);
    else if (denied && prctl(PR_GET_SECCOMP) == SECCOMP_FILTERED)
        ph_refuse(refusal, PH_FILTERED);
    else if (denied)
        ph_refuse(refusal, error == ENOSYS ? PH_NO_PERF : PH_DENIED);
    else if (error == EBUSY)
        ph_refuse(refusal, PH_COUNTERS_BUSY);
    else if (event->kind == PH_CORE && !has_pmu())
        ph_refuse(refusal, PH_NO_PMU);
    else
        ph_refuse(refusal, PH_UNSUPPORTED, strerror(error));
}

// Reading.

static bool resynchronize(struct ph_group *group, uint64_t *values) {
    if (ph_read(group->fds[0], values, group->bytes) != group->bytes)
        return false;
    group->reads++;
    group->running = values[PH_READ_RUNNING];
    group->time_not_running = values[PH_READ_ENABLED] - group->running;
    return true;
}

enum ph_message ph_group_read_slowly(struct ph_group *group, uint64_t *values, bool *valid) {
    int saved = errno;
    enum ph_message lost = PH_OK;
    uint64_t now = group->last_read = ph_ticks();
    if (!(*valid = is_ours(group, 0))) {
        lost = PH_CLOSED;
    } else if (!ph_group_read(group, values, now)) {
        lost = resynchronize(group, values) ? PH_OTHER_CORE : PH_COUNTERS_LOST;
        if (lost == PH_COUNTERS_LOST) { // The group stays in its error state until it is enabled.
            ioctl(group->fds[0], PERF_EVENT_IOC_ENABLE, 0);
            *valid = resynchronize(group, values);
        }
    }
    if (group->first_routine)
        ph_registers_refresh(group);
    errno = saved;
    return lost;
}

// Opening a group.

// A group can open and still not fit: the kernel's check ignores a disabled leader and other users
// of the PMU. Only a trial read shows that it runs.
int ph_group_enable(struct ph_group *group, bool must_run) {
    uint64_t values[PH_READ_VALUES + PH_GROUP_EVENTS] = {0};
    group->bytes = (PH_READ_VALUES + group->count) * (long)sizeof *values;
    group->trusted_ticks = ph_ticks_per_second() / 10000;
    ioctl(group->fds[0], PERF_EVENT_IOC_ENABLE, 0);
    bool runs = resynchronize(group, values) && (!must_run || ph_group_read(group, values, 0));
    return runs ? 0 : EBUSY;
}

// Opens and starts all the members, or nothing. Returns 0 or an errno.
static int start(struct ph_group *group, const struct ph_events *events, const struct ph_cpu *cpu) {
    bool from_user = cpu->user_access == PH_ALLOWED;
    int error = 0;
    for (int i = 0; i < group->count; i++) {
        const struct ph_event *event = &events->at[group->members[i]];
        from_user = from_user && event->kind == PH_CORE && !event->encoding.config[1];
    }
    for (int i = 0; i < group->count && !error; i++) {
        struct ph_event event = events->at[group->members[i]];
        event.encoding.config[1] |= from_user ? RDPMC : 0;
        error = ph_group_open_member(group, i, &event, -1);
    }
    if (group->count > 0 && !error) {
        group->map_failed = from_user && !ph_registers_map(group);
        // With several core types, this thread may just be on another one for now.
        error = ph_group_enable(group, !cpu->heterogeneous);
        if (!from_user || group->map_failed || !ph_registers_refresh(group))
            ph_registers_unmap(group);
    }
    if (error) {
        ph_group_close(group, false);
        group->bytes = 0;
    }
    return error;
}

static int trial_run(struct ph_group group, const struct ph_events *events,
                     const struct ph_cpu *cpu) {
    int error = start(&group, events, cpu);
    ph_group_close(&group, false);
    return error;
}

// Adds the event to the closed group if they run together, and otherwise finds out why not.
static void try_add(struct ph_group *group, uint8_t index, const struct ph_events *events,
                    const struct ph_cpu *cpu, struct ph_refusal *refusal) {
    if (group->count == PH_GROUP_EVENTS) {
        ph_refuse(refusal, PH_FULL_GROUP, PH_GROUP_EVENTS);
        return;
    }
    group->members[group->count++] = index;
    int error = trial_run(*group, events, cpu);
    if (!error)
        return;
    group->count--;
    if (error != EMFILE && error != ENFILE)
        error = trial_run((struct ph_group){.count = 1, .members = {index}}, events, cpu);
    if (error)
        ph_explain_error(refusal, &events->at[index], error);
    else
        ph_refuse(refusal, PH_NO_COUNTER);
}

void ph_group_open(struct ph_group *group, struct ph_events *events, int set,
                   const struct ph_cpu *cpu, struct ph_refusal *missing) {
    uint8_t wanted[PH_LIST_EVENTS] = {0};
    int count = 0;
    for (int index = 0; index < events->count; index++) {
        const struct ph_event *event = &events->at[index];
        if (!event->refusal.cause && event->kind != PH_HOST && event->sets >> set & 1)
            wanted[count++] = (uint8_t)index;
    }
    *group = (struct ph_group){.count = count};
    memcpy(group->members, wanted, sizeof group->members);
    if (count <= PH_GROUP_EVENTS && start(group, events, cpu) == 0)
        return;

    *group = (struct ph_group){0};
    for (int i = 0; i < count; i++)
        try_add(group, wanted[i], events, cpu, missing ? missing : &events->at[wanted[i]].refusal);
    int error = start(group, events, cpu);
    for (; error && group->count > 0; group->count--) { // Something changed since the trials.
        struct ph_event *event = &events->at[group->members[group->count - 1]];
        ph_explain_error(missing ? missing : &event->refusal, event, error);
    }
}
