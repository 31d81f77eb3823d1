/* Another tool on the profiling interface. It reaches MPI in both of the usual ways. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

static int writes, closes;

int MPI_File_write_at(MPI_File fh, MPI_Offset offset, const void *buf, int count,
                      MPI_Datatype datatype, MPI_Status *status)
{
    writes++;
    return PMPI_File_write_at(fh, offset, buf, count, datatype, status);
}

int MPI_File_close(MPI_File *fh)
{
    int (*next)(MPI_File *) = dlsym(RTLD_NEXT, "PMPI_File_close");

    printf("%d writes, %d closes\n", writes, ++closes);
    return next(fh);
}
