// PERF_SAMPLE: each thread has a timer on its own CPU time, which signals it at random intervals.
//
// The timer is a software event outside the counter group, so it needs no PMU. It fires only in
// user mode, so it interrupts no system call. It fires once and is then set again by the handler,
// so a thread that blocks the signal, or a program that takes it over, is left in peace.
#include "sample.h"

// SIGURG is ignored by default, so a program that resets its signals survives it.
enum { SAMPLE_SIGNAL = SIGURG, HIGHEST_RATE = 10000, MOST_TIMERS = 4096 };

static struct timer {
    long tid; // 0 if the entry is free
    int fd;
    clockid_t cpu_clock;
    uint64_t id; // The kernel's, to notice a number that the program reused.
    uint64_t cpu_began;
    void *signal_stack;
    long stack_owner; // The thread that uses it, perhaps after its timer is closed.
} timers[MOST_TIMERS];
static int timer_count;

static bool has_begun;
static atomic_long rate;            // 0 while sampling is off
static const char *_Atomic problem; // why samples are missing: see docs/log-format.md

static _Thread_local struct {
    struct ph_stack stack;
    uint64_t random;
} self __attribute__((tls_model("initial-exec")));

// From half to one and a half times the mean. A fixed period would fall into step with a loop.
static uint64_t draw_period(long hertz) {
    self.random = self.random * 6364136223846793005U + 1442695040888963407U;
    uint64_t mean = PH_SECOND / hertz;
    return mean / 2 + ((self.random >> 32) * mean >> 32);
}

enum { NOT_SAMPLED = -1 };

static int section_to_sample(const struct ph_thread *thread) {
    if (!thread)
        return NOT_SAMPLED;
    for (const struct ph_path *path = thread->innermost; path; path = path->outer)
        if (path->section)
            return path->section->id;
    if (thread->is_worker) // Outside all sections, it is only waiting for its next region.
        return NOT_SAMPLED;
    return thread->slot == 0 ? PH_IN_SERIAL_CODE : PH_IN_OTHER_THREAD;
}

// Not ph_enter, which may lock. The signal may also have interrupted a start or stop.
static int current_section(void) {
    void *was_busy = atomic_exchange(&ph_self.busy, &ph_self);
    int section = section_to_sample(ph_self.thread);
    ph_self.busy = was_busy;
    return section;
}

static void on_sample(int number, siginfo_t *signal, void *context) {
    (void)number;
    long hertz = rate;
    if (!hertz || !signal || (signal->si_code != POLL_HUP && signal->si_code != POLL_IN))
        return; // Not from a timer.
    int saved = errno, section = current_section();
    if (section != NOT_SAMPLED)
        ph_table_add(section, ph_interrupted_address(context), context, self.stack);
    ioctl(signal->si_fd, PERF_EVENT_IOC_PERIOD, &(uint64_t){draw_period(hertz)});
    if (signal->si_code == POLL_HUP) // With POLL_IN it was set more than once, and still runs.
        ioctl(signal->si_fd, PERF_EVENT_IOC_REFRESH, 1);
    errno = saved;
}

// Installs the handler over the default. False if the program has its own, or ignores the signal.
static bool claim_signal(void) {
    struct sigaction found,
        ours = {.sa_sigaction = on_sample, .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK};
    sigfillset(&ours.sa_mask);
    ph_real_sigaction(SAMPLE_SIGNAL, NULL, &found);
    if (found.sa_handler == SIG_DFL)
        ph_real_sigaction(SAMPLE_SIGNAL, &ours, NULL);
    else if (found.sa_sigaction != on_sample)
        problem = "signal";
    return found.sa_handler == SIG_DFL || found.sa_sigaction == on_sample;
}

static bool is_ours(const struct timer *timer) {
    uint64_t id = 0;
    return timer->tid && ioctl(timer->fd, PERF_EVENT_IOC_ID, &id) == 0 && id == timer->id;
}

static void tell_timers(unsigned long request, int argument) {
    for (int i = 0; i < timer_count; i++)
        if (is_ours(&timers[i]))
            ioctl(timers[i].fd, request, argument);
}

void ph_sampler_after_sigaction(int number, struct sigaction *previous) {
    if (previous && previous->sa_sigaction == on_sample)
        *previous = (struct sigaction){.sa_handler = SIG_DFL};
    if (number != SAMPLE_SIGNAL || !rate)
        return;
    int saved = errno;
    struct sigaction found;
    ph_real_sigaction(SAMPLE_SIGNAL, NULL, &found);
    if (found.sa_sigaction != on_sample) {
        if (claim_signal()) // A timer that fired while the signal had its default has stopped.
            tell_timers(PERF_EVENT_IOC_REFRESH, 1);
        else
            tell_timers(PERF_EVENT_IOC_DISABLE, 0);
    }
    errno = saved;
}

static void begin(void) {
    const char *setting = getenv("PERF_SAMPLE");
    char *end = "";
    long wanted = setting ? strtol(setting, &end, 10) : 0;
    has_begun = true;
    problem = NULL;
    if (end[strspn(end, " \t\r\n")] || wanted < 0 || wanted > HIGHEST_RATE)
        problem = "rate";
    else if (wanted && !ph_table_reset())
        problem = "resources";
    else
        rate = wanted;
}

static int open_timer(long tid) {
    struct perf_event_attr attr = {.size = sizeof attr,
                                   .type = PERF_TYPE_SOFTWARE,
                                   .config = PERF_COUNT_SW_TASK_CLOCK,
                                   .sample_period = draw_period(rate),
                                   .disabled = 1,
                                   .exclude_kernel = 1,
                                   .exclude_hv = 1};
    int fd = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (fd < 0 && errno != EMFILE && errno != ENFILE) {
        problem = "refused";
        return -1;
    }
    fd = fd < 0 ? fd : ph_descriptor_move_up(fd);
    if (fd < 0) {
        problem = "resources";
        return -1;
    }
    fcntl(fd, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, (pid_t)tid});
    fcntl(fd, F_SETSIG, SAMPLE_SIGNAL);
    fcntl(fd, F_SETFL, O_ASYNC);
    return fd;
}

static struct ph_stack find_stack(void) {
    pthread_attr_t attributes;
    void *low = NULL;
    size_t size = 0;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &low, &size);
        pthread_attr_destroy(&attributes);
    }
    return (struct ph_stack){size ? (uintptr_t)low : UINTPTR_MAX, (uintptr_t)low + size};
}

// The stack of a thread or fiber may be too small for a signal's frame, so the handler gets its
// own.
static bool give_signal_stack(struct timer *timer, long tid) {
    enum { BYTES = 256 * 1024 }; // The program's own handlers may ask for this stack too.
    stack_t stack;
    if (sigaltstack(NULL, &stack) == 0 && !(stack.ss_flags & SS_DISABLE))
        return true;
    if (!timer->stack_owner || syscall(SYS_tgkill, getpid(), timer->stack_owner, 0) == 0)
        timer->signal_stack =
            mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    timer->stack_owner = timer->signal_stack == MAP_FAILED ? 0 : tid;
    stack = (stack_t){.ss_sp = timer->signal_stack, .ss_size = BYTES};
    return timer->stack_owner && sigaltstack(&stack, NULL) == 0;
}

static struct timer *find_timer(long tid) {
    for (int i = 0; i < timer_count; i++)
        if (timers[i].tid == tid)
            return &timers[i];
    return !tid && timer_count < MOST_TIMERS ? &timers[timer_count++] : NULL;
}

void ph_sampler_add_thread(const struct ph_thread *thread) {
    long tid = thread->tid;
    ph_outside_add_thread(thread);
    if (!has_begun)
        begin();
    if (!rate || !claim_signal())
        return;
    struct timer *timer = find_timer(0);
    if (!timer || !give_signal_stack(timer, tid)) {
        problem = "resources";
        return;
    }
    self.stack = find_stack();
    self.random = (ph_ticks() + tid) * 0x9e3779b97f4a7c15;
    if ((timer->fd = open_timer(tid)) < 0)
        return;
    ioctl(timer->fd, PERF_EVENT_IOC_ID, &timer->id);
    timer->cpu_clock = thread->cpu_clock;
    timer->cpu_began = ph_clock(timer->cpu_clock);
    timer->tid = tid;
    ioctl(timer->fd, PERF_EVENT_IOC_REFRESH, 1);
}

// A timer counts the CPU time for which it was set. If that is far less than the thread has used,
// its signal never reached the handler.
static void check_timer(const struct timer *timer) {
    enum { TOLERANCE_NS = 30000000 };
    uint64_t timed = 0, now = ph_clock(timer->cpu_clock);
    if (is_ours(timer) && syscall(SYS_read, timer->fd, &timed, sizeof timed) > 0)
        ph_own_bytes_read += sizeof timed;
    if (!problem && now > timer->cpu_began + timed + timed / 3 + TOLERANCE_NS)
        problem = "blocked";
}

static void close_timer(struct timer *timer) {
    if (is_ours(timer))
        close(timer->fd);
    timer->tid = 0;
}

void ph_sampler_remove_thread(const struct ph_thread *thread) {
    ph_outside_remove_thread(thread);
    struct timer *timer = find_timer(thread->tid);
    if (timer) {
        check_timer(timer);
        close_timer(timer);
    }
}

void ph_sampler_write(uint64_t wall_ticks) {
    ph_outside_write(wall_ticks);
    for (int i = 0; i < timer_count; i++)
        if (timers[i].tid)
            check_timer(&timers[i]);
    if (rate || problem)
        ph_log_line("sampling=%ld sample_status=%s sample_modules=%s", (long)rate,
                    problem ? problem : "complete", rate ? ph_table_write() : "");
}

void ph_sampler_end(bool forked) {
    struct sigaction found;
    has_begun = false;
    ph_outside_end();
    if (!atomic_exchange(&rate, 0))
        return;
    while (timer_count > 0) {
        close_timer(&timers[--timer_count]);
        if (forked) // The child keeps the signal stack of a thread that it does not have.
            timers[timer_count].stack_owner = 0;
    }
    ph_real_sigaction(SAMPLE_SIGNAL, NULL, &found);
    if (found.sa_sigaction == on_sample)
        ph_real_sigaction(SAMPLE_SIGNAL, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    if (forked)
        ph_code_after_fork();
}
