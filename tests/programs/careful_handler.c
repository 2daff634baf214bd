// Like a checkpoint library, installs its handler only over the default. It is also a plugin, which
// the same file loads when built with -DHOST.
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>

void measure(void);

#ifdef HOST
void measure(void) {
    void (*in_plugin)(void);
    *(void **)&in_plugin = dlsym(dlopen("./plugin.so", RTLD_NOW), "measure");
    in_plugin();
}
#elif defined(USE_LIKWID)
#include <likwid-marker.h>
void measure(void) {
    LIKWID_MARKER_START("setup");
    LIKWID_MARKER_STOP("setup");
}
#else
#include "perf_helper.h"
void measure(void) {
    perf_start_section(1);
    perf_stop_section(1);
}
#endif

static volatile sig_atomic_t asked_to_stop;

static void on_signal(int number) {
    asked_to_stop = number;
}

int main(void) {
    measure();
    void (*earlier)(int) = signal(SIGTERM, on_signal);
    if (earlier != SIG_DFL)
        signal(SIGTERM, earlier);
    raise(SIGTERM);
    printf("checkpoint=%d\n", (int)asked_to_stop);
    fflush(stdout);
    signal(SIGTERM, earlier);
    return raise(SIGTERM);
}
