! No OpenMP and no MPI. Of the CPU time, `light` takes 25% and the submodule's `heavy` 75%.
module ocean
  interface
    module subroutine heavy(seconds)
      real, intent(in) :: seconds
    end subroutine
  end interface
  real, volatile :: x = 0
contains
  ! The same clock as in running_time.h.
  real function running_seconds()
    real, save :: previous = 0, total = 0
    real :: now
    call cpu_time(now)
    total = total + min(now - previous, 0.001)
    previous = now
    running_seconds = total
  end function
end module

submodule (ocean) ocean_body
contains
  module procedure heavy
    integer :: i
    do while (running_seconds() < seconds)
      do i = 1, 20000; x = x + 1; end do ! heavy line
    end do
  end procedure
end submodule

subroutine light(seconds)
  use ocean, only: x, running_seconds
  real, intent(in) :: seconds
  do while (running_seconds() < seconds)
    do i = 1, 20000; x = x + 2; end do ! light line
  end do
end subroutine

program shares
  use ocean
  call light(0.08)
  call heavy(0.32)
end program
