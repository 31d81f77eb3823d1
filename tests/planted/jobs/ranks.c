/* ranks even|uneven|deadlock|interleaved|sieving|collective: an MPI program, which rank 0 times. */
#include <mpi.h>
#include <string.h>

#include "tests/planted/jobs/stopwatch.h"

enum { RECORD = 1000, RECORDS = 20 };

static char records[RECORDS][RECORD];

static bool all_running(void)
{
    int going = running();

    MPI_Allreduce(MPI_IN_PLACE, &going, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    return going;
}

static void solve(double seconds)
{
    while (all_running()) {
        lap(true);
        compute(seconds);
        lap(false);
    }
}

/* The ranks' records alternate in one file. */
static void write_results(int rank, int size, const char *how)
{
    bool collective = !strcmp(how, "collective");
    MPI_Datatype record, strided;
    MPI_File file;

    MPI_Type_contiguous(RECORD, MPI_BYTE, &record);
    MPI_Type_create_resized(record, 0, (MPI_Aint)size * RECORD, &strided);
    MPI_Type_commit(&strided);
    MPI_File_open(MPI_COMM_WORLD, "ufs:data/results.bin", MPI_MODE_CREATE | MPI_MODE_RDWR,
                  MPI_INFO_NULL, &file);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    MPI_File_set_view(file, (MPI_Offset)rank * RECORD, MPI_BYTE, strided, "native", MPI_INFO_NULL);
    while (all_running()) {
        lap(true);
        compute(collective ? 0.2 : 0.025);
        lap(false);
        if (collective)
            MPI_File_write_all(file, records, sizeof(records), MPI_BYTE, MPI_STATUS_IGNORE);
        else if (!strcmp(how, "sieving"))
            MPI_File_write(file, records, sizeof(records), MPI_BYTE, MPI_STATUS_IGNORE);
        else
            for (int n = 0; n < RECORDS; n++)
                MPI_File_write(file, records[n], RECORD, MPI_BYTE, MPI_STATUS_IGNORE);
    }
    MPI_File_close(&file);
}

int main(int argc, char **argv)
{
    int rank, size;

    if (argc != 2)
        return 2;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    start_stopwatch(rank == 0);
    if (!strcmp(argv[1], "even"))
        solve(0.05);
    else if (!strcmp(argv[1], "uneven"))
        solve(rank ? 0.06 : 0.02);
    else if (!strcmp(argv[1], "deadlock"))
        MPI_Recv(records, RECORD, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    else
        write_results(rank, size, argv[1]);
    return MPI_Finalize();
}
