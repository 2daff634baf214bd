#include "group.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

enum { HIGHEST_FLOOR = 16384, SECCOMP_FILTERED = 2, RDPMC = 1 << 1, REGISTERS = 32 };

// Descriptors.

// Above the soft limit the program can open nothing. Failing that, the top quarter below it is
// never ours. The kernel's table grows with the highest number, hence HIGHEST_FLOOR.
int ph_descriptor_hide(int fd) {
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

// Opens for the calling thread, or host-wide on `cpu`. The first member leads the group, and
// starts disabled. Returns 0 or an errno.
static int open_member(struct ph_group *group, int member, const struct ph_event *event, int cpu) {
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
    group->fds[member] = ph_descriptor_hide(fd);
    return group->fds[member] < 0 ? EMFILE : 0;
}

static bool is_ours(struct ph_group *group, int member) {
    uint64_t id = 0;
    if (ioctl(group->fds[member], PERF_EVENT_IOC_ID, &id) != 0 || id != group->ids[member])
        group->fds[member] = -1;
    return group->fds[member] >= 0;
}

static void unmap_pages(struct ph_group *group) {
    for (struct ph_register *each = group->registers; each < group->registers + group->count;
         each++) {
        if (each->page)
            munmap((void *)each->page, (size_t)sysconf(_SC_PAGESIZE));
        each->page = NULL;
    }
    group->first_routine = NULL;
}

void ph_group_close(struct ph_group *group, bool forked) {
    if (!forked)
        unmap_pages(group);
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
    int error = open_member(&trial, 0, &cycles, -1);
    ph_group_close(&trial, false);
    return !error;
}

static void diagnose(struct ph_verdict *verdict, const struct ph_event *event, int error) {
    long allowed = event->kind == PH_HOST ? 0 : event->kind == PH_WITH_KERNEL ? 1 : 2;
    long paranoid = ph_read_number(allowed, "/proc/sys/kernel", "perf_event_paranoid");
    bool denied = error == EACCES || error == EPERM || error == ENOSYS;
    if (error == EMFILE || error == ENFILE)
        ph_refuse(verdict, PH_NO_DESCRIPTOR, ph_descriptor_limit_for(PH_SET_EVENTS, 0));
    else if (error == EACCES && paranoid > allowed)
        ph_refuse(verdict, PH_PARANOID, paranoid, allowed, allowed);
    else if (denied && prctl(PR_GET_SECCOMP) == SECCOMP_FILTERED)
        ph_refuse(verdict, PH_FILTERED);
    else if (denied)
        ph_refuse(verdict, error == ENOSYS ? PH_NO_PERF : PH_DENIED);
    else if (error == EBUSY)
        ph_refuse(verdict, PH_COUNTERS_BUSY);
    else if (event->kind == PH_CORE && !has_pmu())
        ph_refuse(verdict, PH_NO_PMU);
    else
        ph_refuse(verdict, PH_UNSUPPORTED, strerror(error));
}

// Reading.

#ifdef __aarch64__
// A register's number is part of the instruction, so each has a routine, which jumps to that of
// the next event. They are in the order of the page's index: 0 returns, then come the 31 event
// counters and the cycle counter. Counters have 32 bits and start negative, hence the sxtw.
#ifdef __ARM_FEATURE_BTI_DEFAULT
#define ROUTINE ".balign 64\n hint 34\n"
#else
#define ROUTINE ".balign 64\n"
#endif
#define READ(name)                                                                                 \
    ROUTINE "ldp x10, x16, [x12], #16\n" /* The page, and the next routine. */                     \
            "mrs x9, " name "_el0\n"                                                               \
            "ldp x10, x11, [x10, #8]\n" /* The page's lock, and its offset. */                     \
            "add x9, x11, w9, sxtw\n"                                                              \
            "str x9, [x13], #8\n"                                                                  \
            "sub w14, w14, w10\n"                                                                  \
            "br x16\n"
// clang-format off
__asm__(".pushsection .text\n .balign 64\n .globl ph_routines\n .hidden ph_routines\n"
        "ph_routines:\n" ROUTINE "ret\n"
        ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30\n"
        READ("pmevcntr\\n\\()") ".endr\n" READ("pmccntr") ".popsection");
// clang-format on
extern const char ph_routines[][64] __attribute__((visibility("hidden")));
#else
static const char ph_routines[REGISTERS + 1][1];
#endif

// If an event cannot be read now, the old sum stays, so reading the registers keeps failing.
static bool refresh_registers(struct ph_group *group) {
    uint32_t sequences = 0;
    const void **routine = &group->first_routine;
    for (struct ph_register *each = group->registers; each < group->registers + group->count;
         each++) {
        uint32_t sequence, index;
        do {
            sequence = each->page->lock;
            index =
                each->page->cap_user_rdpmc && each->page->pmc_width == 32 ? each->page->index : 0;
        } while (each->page->lock != sequence);
        if (index == 0 || index > REGISTERS)
            return false;
        *routine = ph_routines[index];
        routine = &each->next_routine;
        sequences += sequence;
    }
    *routine = ph_routines[0];
    group->sequences = sequences;
    return true;
}

static bool restart_clocks(struct ph_group *group, uint64_t *snapshot) {
    if (ph_read(group->fds[0], snapshot, group->bytes) != group->bytes)
        return false;
    group->running = snapshot[PH_READ_RUNNING];
    group->missed = snapshot[PH_READ_ENABLED] - group->running;
    return true;
}

enum ph_message ph_group_read_slowly(struct ph_group *group, uint64_t *snapshot, bool *valid) {
    int saved = errno;
    enum ph_message lost = PH_OK;
    uint64_t now = group->last_read = ph_ticks();
    if (!(*valid = is_ours(group, 0))) {
        lost = PH_CLOSED;
    } else if (!ph_group_read(group, snapshot, now)) {
        lost = restart_clocks(group, snapshot) ? PH_OTHER_CORE : PH_COUNTERS_LOST;
        if (lost == PH_COUNTERS_LOST) { // The group stays in its error state until it is enabled.
            ioctl(group->fds[0], PERF_EVENT_IOC_ENABLE, 0);
            *valid = restart_clocks(group, snapshot);
        }
    }
    if (group->first_routine)
        refresh_registers(group);
    errno = saved;
    return lost;
}

// Opening a group.

// Opening proves nothing: the kernel's check ignores a disabled leader and every other user of
// the PMU. Only a trial read shows that the group fits.
static int enable(struct ph_group *group, bool must_run) {
    uint64_t snapshot[PH_READ_VALUES + PH_GROUP_EVENTS] = {0};
    group->bytes = (PH_READ_VALUES + group->count) * (long)sizeof *snapshot;
    group->quiet = ph_ticks_per_second() / 10000;
    ioctl(group->fds[0], PERF_EVENT_IOC_ENABLE, 0);
    bool runs = restart_clocks(group, snapshot) && (!must_run || ph_group_read(group, snapshot, 0));
    return runs ? 0 : EBUSY;
}

// This must precede enabling, or offsets can be wrong by 2^32.
static bool map_pages(struct ph_group *group) {
    for (int i = 0; i < group->count; i++) {
        void *page =
            mmap(NULL, (size_t)sysconf(_SC_PAGESIZE), PROT_READ, MAP_SHARED, group->fds[i], 0);
        if (page == MAP_FAILED)
            return false;
        group->registers[i].page = page;
    }
    return true;
}

// Opens and starts all the members, or nothing. Returns 0 or an errno.
static int start(struct ph_group *group, const struct ph_events *events, const struct ph_cpu *cpu) {
    bool from_user = !cpu->no_user_reads;
    int error = 0;
    for (int i = 0; i < group->count; i++) {
        const struct ph_event *event = &events->at[group->members[i]];
        from_user = from_user && event->kind == PH_CORE && !event->encoding.config[1];
    }
    for (int i = 0; i < group->count && !error; i++) {
        struct ph_event event = events->at[group->members[i]];
        event.encoding.config[1] |= from_user ? RDPMC : 0;
        error = open_member(group, i, &event, -1);
    }
    if (group->count > 0 && !error) {
        group->map_failed = from_user && !map_pages(group);
        // With several core types, this thread may just be on another one for now.
        error = enable(group, !cpu->mixed);
        if (!from_user || group->map_failed || !refresh_registers(group))
            unmap_pages(group);
    }
    if (error) {
        ph_group_close(group, false);
        group->bytes = 0;
    }
    return error;
}

static int try_out(struct ph_group group, const struct ph_events *events,
                   const struct ph_cpu *cpu) {
    int error = start(&group, events, cpu);
    ph_group_close(&group, false);
    return error;
}

// Adds the event to the closed group if they run together, and otherwise finds out why not.
static void admit(struct ph_group *group, uint8_t place, const struct ph_events *events,
                  const struct ph_cpu *cpu, struct ph_verdict *verdict) {
    if (group->count == PH_GROUP_EVENTS) {
        ph_refuse(verdict, PH_FULL_GROUP, PH_GROUP_EVENTS);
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
        diagnose(verdict, &events->at[place], error);
    else
        ph_refuse(verdict, PH_NO_COUNTER);
}

void ph_group_open(struct ph_group *group, struct ph_events *events, int set,
                   const struct ph_cpu *cpu, struct ph_verdict *shortfall) {
    uint8_t wanted[PH_LIST_EVENTS] = {0};
    int count = 0;
    for (int place = 0; place < events->count; place++) {
        const struct ph_event *event = &events->at[place];
        if (!event->verdict.problem && event->kind != PH_HOST && event->sets >> set & 1)
            wanted[count++] = (uint8_t)place;
    }
    *group = (struct ph_group){.count = count};
    memcpy(group->members, wanted, sizeof group->members);
    if (count <= PH_GROUP_EVENTS && start(group, events, cpu) == 0)
        return;

    *group = (struct ph_group){0};
    for (int i = 0; i < count; i++)
        admit(group, wanted[i], events, cpu,
              shortfall ? shortfall : &events->at[wanted[i]].verdict);
    int error = start(group, events, cpu);
    for (; error && group->count > 0; group->count--) { // Something changed since the trials.
        struct ph_event *event = &events->at[group->members[group->count - 1]];
        diagnose(shortfall ? shortfall : &event->verdict, event, error);
    }
}

// Host-wide events: a group of one for every instance of the PMU and every CPU of its cpumask.

static struct {
    pthread_mutex_t mutex;
    struct ph_arena memory;
    int places;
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
        ph_refuse(&event->verdict, PH_OFFLINE_PMU, directory);
    long cpu, last;
    for (const char *list = cpumask; ph_next_range(&list, &cpu, &last);) {
        for (; cpu <= last && !event->verdict.problem; cpu++, event->instances++) {
            struct host_counter *counter = ph_allocate(&host.memory, sizeof *counter);
            int error = ENOMEM;
            if (counter) {
                *counter = (struct host_counter){{.count = 1}, opened->counters};
                opened->counters = counter;
                error = open_member(&counter->group, 0, event, (int)cpu);
            }
            if (error || (error = enable(&counter->group, true)))
                diagnose(&event->verdict, event, error);
        }
    }
}

static void close_event(struct host_event *event) {
    for (; event->counters; event->counters = event->counters->next)
        ph_group_close(&event->counters->group, false);
}

bool ph_host_open(struct ph_events *events) {
    pthread_mutex_init(&host.mutex, NULL); // Afresh, as a fork may have copied it locked.
    for (int place = 0; place < events->count; place++) {
        struct ph_event *event = &events->at[place];
        glob_t instances;
        if (event->kind != PH_HOST || event->verdict.problem)
            continue;
        // If every rank opened them, a few ranks would use up the PMU's counters.
        if (ph_launch().rank_on_host > 0) {
            ph_refuse(&event->verdict, PH_OTHER_RANK);
        } else if (ph_pmu_instances(event, &instances)) {
            for (size_t i = 0; i < instances.gl_pathc && !event->verdict.problem; i++)
                open_instance(&host.events[place], event, instances.gl_pathv[i]);
            globfree(&instances);
        }
        // All instances or none: a sum over some channels would pass for the whole.
        if (event->verdict.problem)
            close_event(&host.events[place]);
        else
            host.places = place + 1;
    }
    return host.places > 0;
}

void ph_host_close(void) {
    for (int place = 0; place < host.places; place++)
        close_event(&host.events[place]);
    ph_arena_free(host.memory);
    host.memory = (struct ph_arena){0};
    host.places = 0;
}

static void read_host_event(struct ph_host_tally *tally, int place, bool entering) {
    struct host_event *event = &host.events[place];
    uint64_t sum = 0;
    for (struct host_counter *counter = event->counters; counter; counter = counter->next) {
        uint64_t snapshot[PH_READ_VALUES + 1] = {0};
        bool valid;
        enum ph_message lost = ph_group_read_slowly(&counter->group, snapshot, &valid);
        if (lost) {
            event->lost = lost == PH_OTHER_CORE ? PH_COUNTERS_LOST : lost;
            event->breaks++;
        }
        if (!valid || (!entering && event->breaks != tally->events[place].breaks))
            tally->events[place].gap = event->lost;
        sum += snapshot[PH_READ_VALUES];
    }
    tally->events[place].total += entering ? 0 : sum - tally->events[place].start;
    tally->events[place].start = sum;
    tally->events[place].breaks = event->breaks;
}

// The clock is read before the counters at both ends, so that it spans as long as each of them.
void ph_host_mark(struct ph_host_tally **slot, bool entering) {
    pthread_mutex_lock(&host.mutex);
    if (!*slot && entering)
        *slot = ph_allocate(&host.memory, sizeof **slot + host.places * sizeof *(*slot)->events);
    struct ph_host_tally *tally = *slot;
    if (tally && (entering ? tally->threads++ : --tally->threads) == 0) {
        uint64_t now = ph_ticks();
        tally->ticks += entering ? 0 : now - tally->began;
        tally->began = now;
        for (int place = 0; place < host.places; place++)
            read_host_event(tally, place, entering);
    }
    pthread_mutex_unlock(&host.mutex);
}
