// perf-helper-doctor: what this machine can count, found by opening groups as the library does.
//
// With `--keys [LIST...]` it prints key=value lines for the planner instead, and says of each
// event list whether all of it can be counted together.
#include "session.h"

#include <inttypes.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>

enum { LABEL = 15, WIDTH = 80, PROGRAM_FILES = 64 };

static const struct memory_event {
    const char *platforms, *source, *event;
    int batch;
} memory_events[] = {
#define MEMORY(platforms, source, batch, symbol, event) {platforms, source, event, batch},
#define DRIVER(pmu, remedy)
#include "memory.def"
};

static const char *const why_no_user_reads[] = {
    [PH_NOT_ARM] = "They are implemented for arm64 only.",
    [PH_SYSCALL_CHOSEN] = "PERF_READ=syscall is set.",
    [PH_OLD_KERNEL] = "This kernel does not offer them; Linux 5.17 and later do.",
    [PH_HETEROGENEOUS] = "They are unsafe on a machine with several core types.",
    [PH_SYSCTL_OFF] = "For cheaper calls, as root run `sysctl kernel.perf_user_access=1`.",
};

static struct ph_cpu cpu;
static struct ph_events events;

// What happened when a list of events was opened and read once.
struct trial {
    int counted;
    bool by_registers, map_failed, is_counting;
    struct ph_refusal first_refusal;
};

// How much of the text fits beside a label. It breaks between words, but never inside a `command`,
// so that the command can be pasted.
static int first_line_length(const char *text) {
    int length = 0;
    bool quoted = false;
    for (int i = 0; length == 0 || i <= WIDTH - LABEL; i++) {
        if (text[i] == '\0')
            return i;
        if (text[i] == '`')
            quoted = !quoted;
        if (text[i] == ' ' && !quoted)
            length = i;
    }
    return length;
}

static PH_PRINTF(2) void show(const char *label, const char *format, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    for (const char *line = text; *line; label = "") {
        int length = first_line_length(line);
        printf("%-*s%.*s\n", LABEL, label, length, line);
        line += length + (line[length] == ' ');
    }
}

static struct trial try_events(void) {
    struct trial trial = {0};
    struct ph_group group;
    uint64_t values[PH_READ_VALUES + PH_GROUP_EVENTS] = {0};
    ph_host_open(&events);
    ph_group_open(&group, &events, 0, &cpu, NULL);
    trial.by_registers = group.first_routine != NULL;
    trial.map_failed = group.map_failed;
    trial.is_counting = group.count && ph_group_read(&group, values, 0) && values[PH_READ_VALUES];
    ph_group_close(&group, false);
    ph_host_close();
    for (int i = events.count - 1; i >= 0; i--) {
        if (events.at[i].refusal.cause)
            trial.first_refusal = events.at[i].refusal;
        else
            trial.counted++;
    }
    return trial;
}

static struct trial try_list(const char *list) {
    ph_events_parse(&events, list, &cpu);
    return try_events();
}

// Finds the number of programmable counters. It opens cycles, and then as many copies as fit of an
// event that no CPU has a fixed counter for.
static struct trial try_counters(void) {
    ph_events_parse(&events, cpu.core ? "cycles,L1D_CACHE_REFILL" : "cycles,branch-misses", &cpu);
    for (; events.count < PH_GROUP_EVENTS; events.count++)
        events.at[events.count] = events.at[1];
    struct trial trial = try_events();
    trial.first_refusal = events.at[0].refusal;
    if (!trial.first_refusal.cause && !trial.is_counting)
        ph_refuse(&trial.first_refusal, PH_HIDDEN_PMU);
    return trial;
}

static void show_counters(const struct trial *hardware) {
    if (hardware->first_refusal.cause) {
        show("Counters", "none [%s]. %s", ph_wording[hardware->first_refusal.cause].code,
             hardware->first_refusal.reason);
        return;
    }
    int counters = hardware->counted - 1;
    show("Counters", "%d programmable, beside cycles (found by trial)", counters);
    if (ph_read_number(0, "/proc/sys/kernel", "nmi_watchdog") == 1)
        show("", "The watchdog holds one. As root, `sysctl kernel.nmi_watchdog=0` frees it.");
    if (counters < cpu.counters)
        show("",
             "The core has %d. A virtual machine may get fewer, or another tool holds the rest (on "
             "Fugaku, "
             "run `xospastop` first). `perf-helper run` plans for what is left.",
             cpu.counters);
    if (hardware->by_registers)
        show("Read path", "user-space registers");
    else
        show("Read path", "system call. User-space reads: %s",
             cpu.user_access != PH_ALLOWED ? why_no_user_reads[cpu.user_access]
             : hardware->map_failed        ? "No locked memory is left. Raise `ulimit -l`."
                                           : "The kernel gave no register to read.");
}

// `option` is the letter by which ulimit sets this limit.
static void show_limit(const char *label, rlim_t limit, long unit, long needed, char option,
                       const char *load) {
    if (limit == RLIM_INFINITY)
        show(label, "unlimited");
    else if ((long)limit / unit >= needed)
        show(label, "%ld: enough for %s", (long)limit / unit, load);
    else
        show(label, "%ld: may be too few for %s. Run `ulimit -%c %ld`.", (long)limit / unit, load,
             option, needed);
}

static void show_limits(int events_per_thread) {
    cpu_set_t allowed;
    long online = sysconf(_SC_NPROCESSORS_ONLN);
    long threads = sched_getaffinity(0, sizeof allowed, &allowed) ? online : CPU_COUNT(&allowed);
    long counters = threads * events_per_thread;
    char load[64];
    snprintf(load, sizeof load, "%ld threads x %d events", threads, events_per_thread);

    // The library can use descriptors up to the hard limit, so the soft one does not matter.
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    show_limit("Descriptors", limit.rlim_max, 1, ph_descriptor_limit_for(counters, PROGRAM_FILES),
               'n', load);
    if (cpu.user_access == PH_ALLOWED) {
        long pool = online * ph_read_number(0, "/proc/sys/kernel", "perf_event_mlock_kb");
        getrlimit(RLIMIT_MEMLOCK, &limit);
        show_limit("Locked KiB", limit.rlim_cur, 1024,
                   counters * sysconf(_SC_PAGESIZE) / 1024 - pool, 'l', load);
    }
    show("Library limits", "%d events a group; PERF_EVENTS up to %d bytes; names up to %d bytes",
         PH_GROUP_EVENTS, PH_LIST_BYTES, PH_NAME_SIZE - 1);
}

static bool is_for_this_cpu(const struct memory_event *row) {
    char platforms[128], name[64];
    snprintf(platforms, sizeof platforms, " %s ", row->platforms);
    snprintf(name, sizeof name, " %s ", cpu.name);
    return strstr(platforms, name);
}

// Tries each source of memory traffic that this CPU has, until one can be counted.
static void show_memory(void) {
    const struct memory_event *end = memory_events + PH_COUNT(memory_events);
    for (const struct memory_event *first = memory_events, *row; first < end; first = row) {
        char list[PH_LIST_BYTES] = "";
        for (row = first;
             row < end && row->batch == first->batch && strcmp(row->source, first->source) == 0 &&
             strcmp(row->platforms, first->platforms) == 0;
             row++)
            snprintf(list + strlen(list), sizeof list - strlen(list), "%s,", row->event);
        if (first->batch != 1 || !is_for_this_cpu(first))
            continue;
        struct trial trial = try_list(list);
        if (!trial.first_refusal.cause) {
            show("Memory traffic", "counted through %s (instances: %d)", first->source,
                 events.at[0].instances);
            return;
        }
        show("Memory traffic", "n/a through %s [%s]. %s", first->source,
             ph_wording[trial.first_refusal.cause].code, trial.first_refusal.reason);
    }
}

// A child measures itself as a program would, until its first sample or 0.1 s of CPU time.
static bool can_sample(void) {
    int status = 1;
    if (fork() == 0) {
        clearenv();
        setenv("PERF_SAMPLE", "1000", 1);
        perf_initialize();
        while (!ph_sampler_has_news() && ph_clock(CLOCK_THREAD_CPUTIME_ID) < PH_SECOND / 10)
            for (volatile int i = 0; i < 10000; i++)
                continue;
        _exit(!ph_sampler_has_news());
    }
    wait(&status);
    return status == 0;
}

static void show_all(const struct trial *hardware) {
    show("CPU", "%s", cpu.name);
    if (cpu.core)
        show("Core", "%s, MIDR 0x%08" PRIx32, cpu.core_name, cpu.midr);
    if (cpu.sve_bits)
        show("SVE", "%d bits", cpu.sve_bits);
    show("PMU", "%s", *cpu.pmu ? cpu.pmu : hardware->counted ? "the kernel's default" : "none");
    if (cpu.heterogeneous)
        show("", "Other cores have another PMU. Bind jobs to one core type with `taskset`.");
    char paranoid[16];
    if (ph_read_line(paranoid, sizeof paranoid, "/proc/sys/kernel/perf_event_paranoid"))
        show("Permissions", "perf_event_paranoid is %s", paranoid);
    show_counters(hardware);
    if (hardware->first_refusal.cause && cpu.core == A64FX)
        show("", "On Fugaku, run `xospastop` in the job before the program.");
    struct trial software = try_list("task-clock,page-faults");
    if (software.first_refusal.cause)
        show("Software", "n/a [%s]. %s", ph_wording[software.first_refusal.cause].code,
             software.first_refusal.reason);
    else
        show("Software", "task-clock and page-faults are counted");
    show("Sampling", can_sample()                   ? "works (found by trial)"
                     : software.first_refusal.cause ? "n/a, as it needs task-clock"
                                                    : "n/a: a timer on task-clock sent no SIGURG");
    show_memory();
    show_limits(hardware->counted > software.counted ? hardware->counted : software.counted);
}

static void print_keys(const struct trial *hardware, char **lists) {
    printf("cpu=%s\n", cpu.name);
    if (cpu.midr)
        printf("midr=0x%08" PRIx32 "\n", cpu.midr);
    if (hardware->first_refusal.cause)
        printf("no_counters=%s\n", hardware->first_refusal.reason);
    else
        printf("counters=%d\n", hardware->counted - 1);
    for (int i = 0; lists[i]; i++)
        printf("refused%d=%s\n", i, try_list(lists[i]).first_refusal.reason);
}

int main(int argc, char **argv) {
    bool keys = argc > 1 && strcmp(argv[1], "--keys") == 0;
    if (argc > 1 && !keys) {
        puts("usage: perf-helper-doctor\nShows what this machine can count, and why not.");
        return strcmp(argv[1], "--help") == 0 ? 0 : 2;
    }
    // With several core types, stay on one CPU so that the description is of one type.
    ph_cpu_identify(&cpu);
    if (cpu.heterogeneous) {
        cpu_set_t here;
        CPU_ZERO(&here);
        CPU_SET(sched_getcpu(), &here);
        sched_setaffinity(0, sizeof here, &here);
        ph_cpu_identify(&cpu);
    }
    struct trial hardware = try_counters();
    if (keys)
        print_keys(&hardware, argv + 2);
    else
        show_all(&hardware);
    return hardware.first_refusal.cause && !keys;
}
