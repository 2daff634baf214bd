! Ends with `stop` and no perf_finalize. Built with default integers of 4 and of 8 bytes.
program early_stop
  use perf_helper_mod
  implicit none
  character(len=20) :: padded = "padded name"
  integer :: id = 7

  call perf_initialize()
  call perf_name_section(id, padded)
  call perf_start_section(id)
  call perf_stop_section(7)
  call perf_start_section(4294967297_8) ! would be section 1 if it wrapped
  call perf_stop_section(4294967297_8)
  stop 3
end program early_stop
