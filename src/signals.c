// Writes the log when a signal ends the process. Only signals left at their default are caught, and
// the program still sees them as default, through sigaction.c.
#include "session.h"

atomic_int ph_deferred_signal;
static _Atomic uint32_t caught_signals; // A bit for each.

// If the signal interrupted a start or stop, the totals are inconsistent. Resends it in 1 ms.
static bool defer(int number) {
    struct sigevent again = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = number};
    struct itimerspec soon = {.it_value.tv_nsec = 1000000};
    static atomic_int attempts; // Launchers repeat signals, and a handler may never return to us.
    int timer;
    if (!ph_self.busy || number == SIGABRT || ++attempts > 8 ||
        syscall(SYS_timer_create, CLOCK_MONOTONIC, &again, &timer) != 0)
        return false;
    ph_deferred_signal = number;
    ph_self.thread = NULL; // Its next call will not wait for the timer.
    return syscall(SYS_timer_settime, timer, 0, &soon, NULL) == 0;
}

static bool replace_handler(int number, void (*from)(int), void (*to)(int)) {
    struct sigaction found, wanted = {.sa_handler = to, .sa_flags = SA_RESTART};
    sigfillset(&wanted.sa_mask);
    ph_real_sigaction(number, NULL, &found);
    if (found.sa_handler == from)
        ph_real_sigaction(number, &wanted, NULL);
    return found.sa_handler == from || found.sa_handler == to;
}

static void on_fatal_signal(int number) {
    // A later handler that passes the signal on to this one has taken charge of it.
    if (!replace_handler(number, SIG_DFL, on_fatal_signal) || defer(number))
        return;
    ph_write_before_dying(number);
    replace_handler(number, on_fatal_signal, SIG_DFL);
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    raise(number);
    pthread_sigmask(SIG_UNBLOCK, &only, NULL);
}

void ph_signals_catch(bool catching) {
    uint32_t fatal = 1 << SIGTERM | 1 << SIGINT | 1 << SIGHUP | 1 << SIGXCPU | 1 << SIGABRT;
    // Visible handlers need PERF_SIGNALS=1. They skip SIGABRT, or Open MPI prints no backtrace.
    if (catching && !ph_can_hide_handlers())
        fatal &= strcmp(ph_setting("PERF_SIGNALS"), "1") == 0 ? ~(1U << SIGABRT) : 0;
    caught_signals = catching && getpid() != 1 ? fatal : 0; // Process 1 ignores them by default.
    for (int number = 1; number < 32; number++)
        if (caught_signals >> number & 1)
            replace_handler(number, SIG_DFL, on_fatal_signal);
        else if (fatal >> number & 1)
            replace_handler(number, on_fatal_signal, SIG_DFL);
}

// Hides our handler, and installs it again if the program has restored the default.
void ph_after_sigaction(int number, struct sigaction *previous) {
    ph_sampler_after_sigaction(number, previous);
    if (previous && previous->sa_handler == on_fatal_signal)
        *previous = (struct sigaction){.sa_handler = SIG_DFL};
    if (number < 32 && caught_signals >> number & 1)
        replace_handler(number, SIG_DFL, on_fatal_signal);
}
