/* Libraries of no ABI that we know, such as serial stand-ins for MPI and HDF5 1.8; and their user.
 */
#include <stdio.h>

int MPI_Barrier(int communicator);
int H5Fclose(int file);

#ifdef LIBRARY
/* As in a library that has HDF5 linked in. Debian's archive cannot go into one. */
char H5_lib_vers_info_g[] = "HDF5 library version: 1.8.23";

int MPI_Barrier(int communicator)
{
    return communicator + 1;
}

int H5Fclose(int file)
{
    return file + 2;
}
#else
int main(void)
{
    printf("%d %d\n", MPI_Barrier(10), H5Fclose(20));
    return 0;
}
#endif
