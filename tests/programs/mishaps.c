#include "mishaps.h"
#include "perf_helper.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/perf_event.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

static int held[32], holding;

// CPU-pinned events outrank a task's, as the watchdog's and a site monitor's do. Needs root.
static int hold(long count, unsigned code) {
    struct perf_event_attr attr = {
        .size = sizeof attr, .type = PERF_TYPE_RAW, .config = code, .pinned = 1};
    for (; count > 0; count--)
        if ((held[holding++] = (int)syscall(SYS_perf_event_open, &attr, -1, 0, -1, 0)) < 0)
            return -1;
    return 0;
}

static int hold_counters(long count) {
    return hold(count, 0x08);
}

static int hold_cycles(long count) {
    return hold(count, 0x11);
}

static int release(long keep) {
    while (holding > keep)
        close(held[--holding]);
    return 0;
}

// What a container's default profile does to this process.
static int filter(long error) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (unsigned)error),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof rules / sizeof *rules, rules};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

static int become_user(long id) {
    return setgid((gid_t)id) || setuid((uid_t)id) || prctl(PR_SET_DUMPABLE, 1);
}

static int move_to_cpu(long cpu) {
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    return sched_setaffinity(0, sizeof only, &only);
}

// A child takes the CPU at this interval, for as long as this process lives. Needs root.
static int preempt_every(long microseconds) {
    pid_t parent = getpid(), child = fork();
    if (child != 0)
        return child < 0 || sched_setscheduler(child, SCHED_FIFO, &(struct sched_param){1});
    while (getppid() == parent)
        usleep((useconds_t)microseconds);
    _exit(0);
}

static int set_user_access(long value) {
    int fd = open("/proc/sys/kernel/perf_user_access", O_WRONLY);
    return write(fd, value ? "1" : "0", 1) != 1 || close(fd);
}

static int open_files(long count) {
    int fd = 0;
    while (count-- > 0 && fd >= 0)
        fd = open("/dev/null", O_RDONLY);
    printf("last file %d\n", fd);
    return fd < 0;
}

static int close_from(long first) {
    return close_range((unsigned)first, ~0U, 0);
}

static int is_open(long fd) {
    return fcntl((int)fd, F_GETFD) < 0;
}

static int count_descriptors(long label) {
    DIR *folder = opendir("/proc/self/fd");
    int count = 0;
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        char target[64] = "";
        if (readlinkat(dirfd(folder), entry->d_name, target, sizeof target - 1) > 0)
            count += strstr(target, "perf_event") != NULL;
    }
    printf("descriptors%ld=%d\n", label, count);
    return !folder || closedir(folder);
}

static int show_memory(long label) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return printf("kib%ld=%ld\n", label, usage.ru_maxrss) < 0;
}

static int set_errno(long value) {
    errno = (int)value;
    return 0;
}

static int errno_is(long value) {
    return errno != value;
}

static int change_to_root(long unused) {
    return (int)unused + chdir("/");
}

// Puts one file on every descriptor that the library had, a while after its last read.
static int reuse_descriptors(long unused) {
    int file = open("/proc/self/exe", O_RDONLY), reused = 0;
    for (int fd = 3; fd < 20000; fd++) {
        uint64_t id;
        if (ioctl(fd, PERF_EVENT_IOC_ID, &id) == 0)
            reused += dup2(file, fd) == fd;
    }
    return (int)unused + !reused;
}

static int show_offset(long fd) {
    return printf("offset=%ld\n", (long)lseek((int)fd, 0, SEEK_CUR)) < 0;
}

static int send_signal(long number) {
    fflush(stdout);
    if (number == SIGABRT)
        abort();
    return kill(getpid(), (int)number);
}

static int signal_in_20_ms(long number) {
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = (int)number};
    return timer_create(CLOCK_MONOTONIC, &event, &timer) ||
           timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 20000000}, NULL);
}

static void (*earlier_handler)(int);

static void own_handler(int number) {
    (void)!write(STDOUT_FILENO, "handled\n", 8);
    if (earlier_handler != SIG_DFL)
        earlier_handler(number);
}

static int handle(long number) {
    earlier_handler = signal((int)number, own_handler); // NOLINT(bugprone-signal-handler)
    return 0;
}

static int ignore(long number) {
    return signal((int)number, SIG_IGN) == SIG_ERR;
}

static int is_default(long number) {
    struct sigaction found;
    return sigaction((int)number, NULL, &found) || found.sa_handler != SIG_DFL || found.sa_flags;
}

static volatile sig_atomic_t handler_pairs;

static void mark_in_handler(int number) {
    (void)number;
    handler_pairs += perf_start_section(8) == 0;
    perf_stop_section(8);
}

// A handler marks section 8 at this interval. 0 ends that, and prints how often it could.
static int mark_every(long microseconds) {
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = mark_in_handler}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, microseconds}, {0, microseconds}}, NULL);
    return !microseconds && printf("handler pairs %d\n", (int)handler_pairs) < 0;
}

static int end_thread(long unused) {
    pthread_exit((void *)unused);
}

int stage_mishap(const char *step, long n) {
    static const struct {
        const char *name;
        int (*stage)(long);
    } mishaps[] = {
        {"hold", hold_counters},
        {"hold-cycles", hold_cycles},
        {"release", release},
        {"filter", filter},
        {"user", become_user},
        {"cpu", move_to_cpu},
        {"preempt", preempt_every},
        {"open", open_files},
        {"user-access", set_user_access},
        {"close", close_from},
        {"is-open", is_open},
        {"memory", show_memory},
        {"descriptors", count_descriptors},
        {"set-errno", set_errno},
        {"errno-is", errno_is},
        {"chdir", change_to_root},
        {"reuse", reuse_descriptors},
        {"offset", show_offset},
        {"signal", send_signal},
        {"signal-soon", signal_in_20_ms},
        {"handle", handle},
        {"ignore", ignore},
        {"is-default", is_default},
        {"mark-every", mark_every},
        {"end-thread", end_thread},
    };
    size_t length = strcspn(step, ":");
    for (size_t i = 0; i < sizeof mishaps / sizeof *mishaps; i++)
        if (strlen(mishaps[i].name) == length && strncmp(step, mishaps[i].name, length) == 0)
            return mishaps[i].stage(n);
    fprintf(stderr, "unknown step %s\n", step);
    abort();
}
