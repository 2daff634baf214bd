// An MPI library that does nothing, for auto.c.
int MPI_Barrier(int communicator) {
    return communicator;
}
