// Wraps libc's sigaction and signal to hide our handlers, since some programs install theirs only
// if they find the default. The libraries for other tools' markers are linked with it too.
#include "session.h"

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): glibc's names.
#ifdef __GLIBC__
int __sigaction(int number, const struct sigaction *action, struct sigaction *previous);

// These aliases serve a static program, and any call that comes before the constructor.
static __typeof__(sigaction) *next_sigaction = __sigaction;
static __typeof__(signal) *next_signal = ssignal;
static bool is_ready; // A sanitizer calls sigaction before the code that it checks can run.

__attribute__((constructor(101))) static void find_next_definitions(void) {
    if (dlsym && ph_can_hide_handlers() && dlsym(RTLD_NEXT, "sigaction")) {
        next_sigaction = dlsym(RTLD_NEXT, "sigaction");
        next_signal = dlsym(RTLD_NEXT, "signal");
    }
    is_ready = true;
}

PH_WEAK int sigaction(int number, const struct sigaction *action, struct sigaction *previous) {
    int result = next_sigaction(number, action, previous);
    if (result == 0 && is_ready)
        perf_extension_2.after_sigaction(number, previous);
    return result;
}

PH_WEAK sighandler_t signal(int number, sighandler_t handler) {
    struct sigaction previous = {.sa_handler = next_signal(number, handler)};
    if (previous.sa_handler != SIG_ERR && is_ready)
        perf_extension_2.after_sigaction(number, &previous);
    return previous.sa_handler;
}

// What `signal` means in strict ISO C.
PH_WEAK sighandler_t __sysv_signal(int number, sighandler_t handler) {
    struct sigaction previous;
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESETHAND | SA_NODEFER};
    return sigaction(number, &action, &previous) == 0 ? previous.sa_handler : SIG_ERR;
}
#else
#define __sigaction sigaction
#endif
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

// False if libc comes first in the dynamic linker's search, as when we are loaded by dlopen.
bool ph_can_hide_handlers(void) {
    return !dlsym || dlsym(RTLD_DEFAULT, "sigaction") != (void *)__sigaction;
}

// Not next_sigaction, which may be another copy of this file, and so lead back to the caller.
int ph_real_sigaction(int number, const struct sigaction *action, struct sigaction *previous) {
    return __sigaction(number, action, previous);
}
