! The calls of perf_helper.h as subroutines, for default integers of 4 or 8 bytes. A section
! may also be given by name. perf_section_id is a function.
! Interfaces only: the code is in src/fortran.c, so the library needs no Fortran runtime.
module perf_helper_mod
  use, intrinsic :: iso_c_binding, only: c_int32_t, c_int64_t
  implicit none
  private
  public :: perf_initialize, perf_finalize, perf_name_section, perf_section_id
  public :: perf_start_section, perf_stop_section
  public :: perf_start_team_section, perf_stop_team_section

  ! By reference: gfortran 12 forgets `value` after the first call through an abstract interface.
  abstract interface
    subroutine mark_i4(id) bind(c)
      import :: c_int32_t
      integer(c_int32_t), intent(in) :: id
    end subroutine
    subroutine mark_i8(id) bind(c)
      import :: c_int64_t
      integer(c_int64_t), intent(in) :: id
    end subroutine
    ! Not bind(c): before Fortran 2018 that cannot pass a string's length.
    subroutine mark_named(name)
      character(len=*), intent(in) :: name
    end subroutine
  end interface

  procedure(mark_i4), bind(c) :: perf_f_start_i4, perf_f_stop_i4
  procedure(mark_i8), bind(c) :: perf_f_start_i8, perf_f_stop_i8
  procedure(mark_i4), bind(c) :: perf_f_start_team_i4, perf_f_stop_team_i4
  procedure(mark_i8), bind(c) :: perf_f_start_team_i8, perf_f_stop_team_i8
  procedure(mark_named) :: perf_f_start_named, perf_f_stop_named
  procedure(mark_named) :: perf_f_start_team_named, perf_f_stop_team_named

  interface
    subroutine perf_initialize() bind(c, name="perf_f_initialize")
    end subroutine
    subroutine perf_finalize() bind(c, name="perf_finalize")
    end subroutine
  end interface

  interface perf_start_section
    procedure perf_f_start_i4, perf_f_start_i8, perf_f_start_named
  end interface

  interface perf_stop_section
    procedure perf_f_stop_i4, perf_f_stop_i8, perf_f_stop_named
  end interface

  interface perf_start_team_section
    procedure perf_f_start_team_i4, perf_f_start_team_i8, perf_f_start_team_named
  end interface

  interface perf_stop_team_section
    procedure perf_f_stop_team_i4, perf_f_stop_team_i8, perf_f_stop_team_named
  end interface

  interface perf_section_id
    function perf_f_section_id(name) result(id)
      import :: c_int32_t
      character(len=*), intent(in) :: name
      integer(c_int32_t) :: id
    end function
  end interface

  interface perf_name_section
    subroutine perf_f_name_i4(id, name)
      import :: c_int32_t
      integer(c_int32_t), intent(in) :: id
      character(len=*), intent(in) :: name
    end subroutine
    subroutine perf_f_name_i8(id, name)
      import :: c_int64_t
      integer(c_int64_t), intent(in) :: id
      character(len=*), intent(in) :: name
    end subroutine
  end interface
end module perf_helper_mod
