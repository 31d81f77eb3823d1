! Naps below a module's procedure and an external one.
module grid
  use iso_c_binding
  interface
    integer(c_int) function usleep(microseconds) bind(c)
      import
      integer(c_int), value :: microseconds
    end function
  end interface
contains
  subroutine relax()
    if (usleep(50000) /= 0) stop 1 ! "relax"
  end subroutine
end module

subroutine step()
  use grid
  call relax() ! "step"
end subroutine

program solver
  call step() ! "solver"
end program ! "main"
