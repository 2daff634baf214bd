! MPI calls through both of Fortran's modules, for one rank. MPI_Rget_accumulate has the most
! arguments of any call, and MPI_File_delete has a hidden one: the length of its string.
subroutine through_mpi()
  use mpi
  implicit none
  integer :: window, request, error, owned(1), added(1), old(1), sums(1)
  integer(mpi_address_kind) :: bytes = 4, offset = 0
  logical :: exists
  owned = 40
  added = 2
  call MPI_Allreduce(added, sums, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
  call MPI_Win_create(owned, bytes, 4, MPI_INFO_NULL, MPI_COMM_WORLD, window, error)
  call MPI_Win_lock_all(0, window, error)
  error = -1
  call MPI_Rget_accumulate(added, 1, MPI_INTEGER, old, 1, MPI_INTEGER, 0, offset, 1, MPI_INTEGER, &
                           MPI_SUM, window, request, error)
  if (error /= MPI_SUCCESS) error stop "no error code"
  call MPI_Wait(request, MPI_STATUS_IGNORE, error)
  call MPI_Win_unlock_all(window, error)
  call MPI_Win_free(window, error)
  call MPI_File_delete("doomed", MPI_INFO_NULL, error)
  inquire (file="doomed", exist=exists)
  if (old(1) /= 40 .or. exists) error stop "wrong result"
end subroutine

program messages
#ifdef F08
  use mpi_f08
#else
  use mpi
#endif
  implicit none
  integer :: error
  double precision :: numbers(5) = 1
  call MPI_Init(error)
  call MPI_Bcast(numbers, 5, MPI_DOUBLE_PRECISION, 0, MPI_COMM_WORLD, error)
  call through_mpi()
  call MPI_Finalize(error)
end program
