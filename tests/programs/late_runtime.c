// Has no OpenMP of its own. Marks a section, and only then loads a plugin that has.
#include "perf_helper.h"

#include <dlfcn.h>

int main(void) {
    perf_start_section(0);
    int failed = ((int (*)(void))dlsym(dlopen("./plugin.so", RTLD_NOW), "work"))();
    perf_stop_section(0);
    perf_finalize();
    return failed;
}
