// usage: driver RUNTIME PLUGIN [EARLIER_LIBRARY]
// Runs the plugin's work on a thread, unloads the plugin, ends the thread, and dies by SIGTERM.
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <unistd.h>

static void *run_plugin(void *path) {
    void *plugin = dlopen(path, RTLD_NOW);
    int failed = !plugin || ((int (*)(void))dlsym(plugin, "work"))() || dlclose(plugin);
    usleep(50000); // Long enough for a thread that the plugin left behind to wake.
    return failed ? path : NULL;
}

int main(int argc, char **argv) {
    if (argc < 3 || (argc > 3 && !dlopen(argv[3], RTLD_NOW)))
        return 1;
    dlopen(argv[1], RTLD_NOW); // Its idle workers must outlive the plugin.
    pthread_t thread;
    void *failure;
    pthread_create(&thread, NULL, run_plugin, argv[2]);
    pthread_join(thread, &failure);
    return failure ? 2 : raise(SIGTERM);
}
