/* interleave FILE (pieces | sieved | collective): ranks write 1,000-byte blocks in turns. */
#include <mpi.h>
#include <string.h>

enum { BLOCK = 1000, BLOCKS = 2000 };

int main(int argc, char **argv)
{
    static char data[BLOCK * BLOCKS];
    MPI_Datatype mine;
    MPI_File file;
    int rank, ranks;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_File_open(MPI_COMM_WORLD, argv[1], MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    if (strcmp(argv[2], "pieces") == 0) {
        for (MPI_Offset i = 0; i < BLOCKS; i++)
            MPI_File_write_at(file, (i * ranks + rank) * BLOCK, data, BLOCK, MPI_BYTE,
                              MPI_STATUS_IGNORE);
    } else {
        MPI_Type_vector(BLOCKS, BLOCK, BLOCK * ranks, MPI_BYTE, &mine);
        MPI_Type_commit(&mine);
        MPI_File_set_view(file, (MPI_Offset)rank * BLOCK, MPI_BYTE, mine, "native", MPI_INFO_NULL);
        if (strcmp(argv[2], "sieved") == 0)
            MPI_File_write(file, data, sizeof(data), MPI_BYTE, MPI_STATUS_IGNORE);
        else
            MPI_File_write_all(file, data, sizeof(data), MPI_BYTE, MPI_STATUS_IGNORE);
    }
    MPI_File_close(&file);
    return MPI_Finalize();
}
