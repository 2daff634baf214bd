// 100 million instructions of serial code, and as many inside MPI_Barrier. With -DLIBRARY, this is
// the stand-in for MPI. For arm64 only.
int MPI_Barrier(int communicator);

static void spin(long rounds) {
    __asm__ volatile("1: subs %0, %0, 1\n\tb.ne 1b" : "+r"(rounds) : : "cc");
}

#ifdef LIBRARY
int MPI_Barrier(int communicator) {
    spin(50000000);
    return communicator;
}
#else
int main(void) {
    spin(25000000);
    MPI_Barrier(0);
    spin(25000000);
}
#endif
