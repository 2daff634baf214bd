// Calls stand_in_library.c. With optimization, most of these are tail calls.
#include <dlfcn.h>
#include <stdio.h>

void MPI_Barrier(int communicator), GOMP_barrier(void), MPI_Comm_rank(void);
void GOMP_parallel(void (*body)(void), void *data, unsigned threads, unsigned flags);
void __kmpc_fork_call(void *location, int count, void (*body)(void), ...); // NOLINT
__attribute__((weak)) void MPI_Isendrecv(void);

static void body(void) {
}

void mpi(void) {
    MPI_Barrier(0);
}

void barrier(void) {
    GOMP_barrier();
}

void gcc_region(void) {
    GOMP_parallel(body, NULL, 0, 0);
}

void llvm_region(void) {
    __kmpc_fork_call(NULL, 0, body);
}

void rank(void) {
    MPI_Comm_rank();
}

void weak(void) {
    printf("%s ", MPI_Isendrecv ? "present" : "absent");
}

void by_name(void) {
    ((void (*)(int))dlsym(RTLD_DEFAULT, "MPI_Barrier"))(0);
    fflush(stdout);
}
