! A STREAM triad and a five-point stencil. usage: kernels [GRID_SIDE [STEPS]]
! The team calls measure every thread of an unchanged parallel loop.
program kernels
  use perf_helper_mod
  implicit none
  integer, parameter :: dp = kind(1d0), whole_step = 0, triad = 1, stencil = 2
  real(dp), allocatable :: a(:, :), b(:, :), c(:, :)
  integer :: n, steps, step, i, j

  n = argument(1, 2000)
  steps = argument(2, 20)
  allocate (a(n, n), b(n, n), c(n, n))
  a = 1
  b = 1
  c = 1

  call perf_initialize()
  call perf_name_section(whole_step, "step")
  call perf_name_section(triad, "triad")
  call perf_name_section(stencil, "stencil")
  do step = 1, steps
    call perf_start_team_section(whole_step)

    call perf_start_team_section(triad)
    !$omp parallel do
    do j = 1, n
      a(:, j) = b(:, j) + 3*c(:, j)
    end do
    call perf_stop_team_section(triad)

    call perf_start_team_section(stencil)
    !$omp parallel do private(i)
    do j = 2, n - 1
      do i = 2, n - 1
        b(i, j) = 0.25_dp*(a(i - 1, j) + a(i + 1, j) + a(i, j - 1) + a(i, j + 1))
      end do
    end do
    call perf_stop_team_section(stencil)

    call perf_stop_team_section(whole_step)
  end do
  call perf_finalize()

  print '(a, f0.1)', "centre = ", b(n/2, n/2)

contains

  integer function argument(position, otherwise)
    integer, intent(in) :: position, otherwise
    character(len=20) :: text
    argument = otherwise
    call get_command_argument(position, text)
    if (text /= "") read (text, *) argument
  end function

end program kernels
