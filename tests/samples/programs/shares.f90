! No OpenMP and no MPI. Of the CPU time, `light` takes 25% and the submodule's `heavy` 75%.
module ocean
  interface
    module subroutine heavy(seconds)
      real, intent(in) :: seconds
    end subroutine
  end interface
  real, volatile :: x = 0
end module

submodule (ocean) ocean_body
contains
  module procedure heavy
    real :: now
    integer :: i
    call cpu_time(now)
    do while (now < seconds)
      do i = 1, 20000; x = x + 1; end do ! heavy line
      call cpu_time(now)
    end do
  end procedure
end submodule

subroutine light(seconds)
  use ocean, only: x
  real, intent(in) :: seconds
  real :: now
  call cpu_time(now)
  do while (now < seconds)
    do i = 1, 20000; x = x + 2; end do ! light line
    call cpu_time(now)
  end do
end subroutine

program shares
  use ocean
  real :: start
  call cpu_time(start)
  call light(start + 0.08)
  call heavy(start + 0.32)
end program
