// Has no OpenMP itself. For each NAME it loads ./NAME.so privately, calls NAME and unloads it.
#include <dlfcn.h>
#include <stdio.h>

int main(int count, char **names) {
    // libgomp cannot be unloaded once it has threads.
    if (!dlopen("libgomp.so.1", RTLD_NOW | RTLD_LOCAL))
        return 1;
    for (int i = 1; i < count; i++) {
        char path[64];
        snprintf(path, sizeof path, "./%s.so", names[i]);
        void *plugin = dlopen(path, RTLD_NOW | RTLD_LOCAL);
        int (*function)(void) = plugin ? dlsym(plugin, names[i]) : NULL;
        if (!function || function() != 2 || dlerror())
            return 1;
        dlclose(plugin);
    }
    return 0;
}
