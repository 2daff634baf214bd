#include "lock.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <time.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static struct holder {
    sigset_t blocked, pending;
    int cancel_state, error;
} holder;

void ph_lock(void) {
    struct holder caller = {.error = errno};
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &caller.blocked);
    sigpending(&caller.pending);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &caller.cancel_state);
    pthread_mutex_lock(&mutex);
    holder = caller;
}

// Our own writes to a closed pipe or past `ulimit -f` raise signals that would kill the job.
static void discard_own(int signal, const sigset_t *pending_before) {
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, signal);
    if (!sigismember(pending_before, signal))
        sigtimedwait(&only, NULL, &(struct timespec){0});
}

void ph_unlock(void) {
    struct holder caller = holder;
    pthread_mutex_unlock(&mutex);
    discard_own(SIGPIPE, &caller.pending);
    discard_own(SIGXFSZ, &caller.pending);
    pthread_setcancelstate(caller.cancel_state, NULL);
    pthread_sigmask(SIG_SETMASK, &caller.blocked, NULL);
    errno = caller.error;
}
