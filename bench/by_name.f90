! The fastest batch of pairs by id, and of pairs by name, in nanoseconds a pair.
program by_name
  use, intrinsic :: iso_fortran_env, only: int64, real64
  use perf_helper_mod
  implicit none
  integer, parameter :: pairs = 1000
  integer(int64) :: began, middle, ended, rate, fastest_by_id, fastest_by_name
  integer :: batch, pair

  fastest_by_id = huge(began)
  fastest_by_name = huge(began)
  do batch = 1, 25
    call system_clock(began, rate)
    do pair = 1, pairs
      call perf_start_section(1)
      call perf_stop_section(1)
    end do
    call system_clock(middle)
    do pair = 1, pairs
      call perf_start_section("stencil")
      call perf_stop_section("stencil")
    end do
    call system_clock(ended)
    fastest_by_id = min(fastest_by_id, middle - began)
    fastest_by_name = min(fastest_by_name, ended - middle)
  end do
  print '(a, f0.1)', "by_id=", 1e9_real64*fastest_by_id/rate/pairs
  print '(a, f0.1)', "by_name=", 1e9_real64*fastest_by_name/rate/pairs
end program by_name
