! As known.c. The work comes from work.c.
module kernels
  use, intrinsic :: iso_c_binding, only: c_int
  use omp_lib
  implicit none
  interface
    subroutine do_work(units) bind(c)
      import :: c_int
      integer(c_int), value :: units
    end subroutine
  end interface
contains
  subroutine uneven()
    !$omp parallel num_threads(3)
    call do_work(20 * (omp_get_thread_num() + 1))
    !$omp end parallel
  end subroutine
end module

subroutine even()
  use kernels
  implicit none
  integer :: i
  !$omp parallel do num_threads(3)
  do i = 1, 6
    call do_work(15)
  end do
end subroutine

program known
  use kernels
  implicit none
  integer :: step
  call do_work(50)
  do step = 1, 3
    call even()
  end do
  call uneven()
end program
