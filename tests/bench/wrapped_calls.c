/* wrapped_calls FILE: prints the nanoseconds of this thread's CPU time for each kind of call. */
#include <hdf5.h>
#include <mpi.h>
#include <stdio.h>
#include <time.h>

#define CALLS 10000
#define P H5P_DEFAULT
#define SIZES(...) ((const hsize_t[]){__VA_ARGS__})

static double cpu_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

/* The quickest of a few bursts, which is the one that the machine disturbed least. */
#define MEASURE(name, count, call)                \
    do {                                          \
        const int calls = (count);                \
        double best = 1e18;                       \
        for (int burst = 0; burst < 5; burst++) { \
            double start = cpu_ns();              \
            for (int i = 0; i < calls; i++)       \
                call;                             \
            double taken = cpu_ns() - start;      \
            best = taken < best ? taken : best;   \
        }                                         \
        printf("%s %.1f\n", name, best / calls);  \
    } while (0)

static void read_once(hid_t file, const char *name, hid_t type, void *buffer)
{
    hid_t dataset = H5Dopen2(file, name, P);

    H5Dread(dataset, type, H5S_ALL, H5S_ALL, P, buffer);
    H5Dclose(dataset);
}

int main(int count, char **words)
{
    static int buffer[64 * 8];
    MPI_File file;

    if (count != 2)
        return 2;
    MPI_Init(NULL, NULL);
    MEASURE("MPI_Allreduce", CALLS,
            MPI_Allreduce(buffer, buffer + 1, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD));
    MEASURE("MPI_Recv", CALLS,
            MPI_Recv(buffer, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    MPI_File_open(MPI_COMM_WORLD, words[1], MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_write(file, buffer, 64, MPI_INT, MPI_STATUS_IGNORE);
    MEASURE("MPI_File_read_at", CALLS,
            MPI_File_read_at(file, 8, buffer, 8, MPI_INT, MPI_STATUS_IGNORE));
    MPI_File_close(&file);

    hid_t container = H5Fcreate(words[1], H5F_ACC_TRUNC, P, P),
          list = H5Pcreate(H5P_DATASET_CREATE);
    hid_t space = H5Screate_simple(2, SIZES(64, 8), NULL),
          row = H5Screate_simple(1, SIZES(8), NULL);
    hid_t type = H5T_NATIVE_INT;

    H5Pset_chunk(list, 2, SIZES(64, 8));
    hid_t table = H5Dcreate2(container, "table", type, space, P, list, P);
    hid_t attribute = H5Acreate2(table, "units", type, row, P, P);

    H5Dwrite(table, type, H5S_ALL, H5S_ALL, P, buffer);
    H5Sselect_hyperslab(space, H5S_SELECT_SET, SIZES(3, 0), NULL, SIZES(1, 8), NULL);
    MEASURE("H5Dread", CALLS, H5Dread(table, type, H5S_ALL, H5S_ALL, P, buffer));
    MEASURE("H5Dread_of_a_row", CALLS, H5Dread(table, type, row, space, P, buffer));
    MEASURE("H5Aread", CALLS, H5Aread(attribute, type, buffer));
    MEASURE("H5Dopen2_and_H5Dclose", CALLS / 10, H5Dclose(H5Dopen2(container, "table", P)));
    MEASURE("H5Dopen2_H5Dread_and_H5Dclose", CALLS / 10,
            read_once(container, "table", type, buffer));

    /* More names than the wrappers remember. */
    static char names[CALLS][8];

    for (int i = 0; i < CALLS; i++) {
        snprintf(names[i], sizeof(names[i]), "%d", i);
        H5Lcreate_hard(container, "table", container, names[i], P, P);
    }
    MEASURE("a_first_H5Dopen2_H5Dread_and_H5Dclose", CALLS,
            read_once(container, names[i], type, buffer));
    MPI_Finalize();
    return 0;
}
