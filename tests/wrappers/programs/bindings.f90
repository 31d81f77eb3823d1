! The same calls through each of Fortran's three bindings.
subroutine by_header()
  implicit none
  include 'mpif.h'
  integer :: file, error, values(3) = 0
  call MPI_File_open(MPI_COMM_WORLD, 'data/header', MPI_MODE_CREATE + MPI_MODE_WRONLY, &
                     MPI_INFO_NULL, file, error)
  call MPI_File_write_at_all(file, 8_MPI_OFFSET_KIND, values, 3, MPI_INTEGER, MPI_STATUS_IGNORE, error)
  call MPI_Barrier(MPI_COMM_WORLD, error)
  call MPI_File_close(file, error)
end subroutine

subroutine by_module()
  use mpi
  implicit none
  integer :: file, error, values(3) = 0
  call MPI_File_open(MPI_COMM_WORLD, 'data/module', MPI_MODE_CREATE + MPI_MODE_WRONLY, &
                     MPI_INFO_NULL, file, error)
  call MPI_File_write_at_all(file, 8_MPI_OFFSET_KIND, values, 3, MPI_INTEGER, MPI_STATUS_IGNORE, error)
  call MPI_Barrier(MPI_COMM_WORLD, error)
  call MPI_File_close(file, error)
end subroutine

program bindings
  use mpi_f08
  implicit none
  type(MPI_File) :: file
  integer :: values(3) = 0
  call MPI_Init()
  call by_header()
  call by_module()
  call MPI_File_open(MPI_COMM_WORLD, 'data/f08', MPI_MODE_CREATE + MPI_MODE_WRONLY, MPI_INFO_NULL, file)
  call MPI_File_write_at_all(file, 8_MPI_OFFSET_KIND, values, 3, MPI_INTEGER, MPI_STATUS_IGNORE)
  call MPI_Barrier(MPI_COMM_WORLD)
  call MPI_File_close(file)
  call MPI_Finalize()
end program
