! Sections by name: literals, a padded variable whose text changes, team calls and an id.
program by_name
  use perf_helper_mod
  implicit none
  character(len=12) :: name
  integer :: step

  call perf_start_section("solve")
  do step = 1, 6
    name = merge("even step", "odd  step", mod(step, 2) == 0)
    call perf_start_section(name)
    call perf_stop_section(trim(name))
    call perf_start_section(name(1:9))
    call perf_stop_section(name(1:9))
  end do
  call perf_start_team_section("io")
  !$omp parallel
  !$omp barrier
  !$omp end parallel
  call perf_stop_team_section("io  ")
  call perf_stop_section(perf_section_id("solve "))
  call perf_finalize()
end program by_name
