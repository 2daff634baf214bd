// Stands in for Fujitsu's OpenMP runtime, on plain threads: it has neither OMPT nor GCC's entry
// points. The form of the calls is that of kmp_fsupport.cpp in github.com/fujitsu/clangfx.
#include <pthread.h>

enum { IF_CLAUSE_IS_FALSE = 1 };
typedef void body_function(void *data, long threads, long number, void *, void *);

static body_function *region_body;
static pthread_barrier_t barrier;
static _Thread_local int team_size, own_number;

int omp_get_level(void) {
    return team_size > 0;
}

int omp_in_parallel(void) {
    return team_size > 1;
}

int omp_get_num_threads(void) {
    return team_size ? team_size : 1;
}

int omp_get_team_size(int level) {
    return level ? team_size : 1;
}

int omp_get_ancestor_thread_num(int level) {
    return level ? own_number : 0;
}

static void *work(void *data) {
    team_size = 2;
    own_number = 1;
    region_body(data, 2, 1, NULL, NULL);
    return NULL;
}

// NOLINTBEGIN(bugprone-reserved-identifier)
void __kmpc_barrier(void) {
    pthread_barrier_wait(&barrier);
}

void __jwe_opar(body_function *body, void *data, long flags) {
    pthread_t worker = 0;
    region_body = body;
    team_size = flags & IF_CLAUSE_IS_FALSE ? 1 : 2;
    pthread_barrier_init(&barrier, NULL, team_size);
    if (team_size > 1)
        pthread_create(&worker, NULL, work, data);
    body(data, team_size, 0, NULL, NULL);
    if (team_size > 1)
        pthread_join(worker, NULL);
    team_size = 0;
}

void __mpc_opar(body_function *body, void *data, long flags) __attribute__((alias("__jwe_opar")));
// NOLINTEND(bugprone-reserved-identifier)
