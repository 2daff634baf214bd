// Loads and calls libraries as its arguments say. It has no OpenMP or MPI itself.
//
//   NAME:FLAGS     dlopen ./NAME.so. The flags are n (now), l (lazy), g (global) and d (deep).
//   NAME.FUNCTION  calls that function of NAME, through one and the same call instruction
//   NAME-          dlclose
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static int mode_of(const char *flags) {
    return (strchr(flags, 'l') ? RTLD_LAZY : RTLD_NOW) | (strchr(flags, 'g') ? RTLD_GLOBAL : 0) |
           (strchr(flags, 'd') ? RTLD_DEEPBIND : 0);
}

int main(int count, char **steps) {
    void *handles[128] = {0}; // by the first letter of the name
    for (int i = 1; i < count; i++) {
        int length = (int)strcspn(steps[i], ":.-");
        const char *rest = steps[i] + length + 1;
        void **handle = &handles[steps[i][0] % 128];
        char path[64];
        snprintf(path, sizeof path, "./%.*s.so", length, steps[i]);
        if (steps[i][length] == ':')
            *handle = dlopen(path, mode_of(rest));
        else if (steps[i][length] == '.')
            ((void (*)(void))dlsym(*handle, rest))();
        else
            dlclose(*handle);
        const char *error = dlerror();
        if (error) {
            puts(error);
            return 1;
        }
    }
    return 0;
}
