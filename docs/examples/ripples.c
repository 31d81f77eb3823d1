/* Computes waves in a box, and saves them at each step. It is slow by mistake, and
 * docs/tutorial-mpi.md finds out why. */
#include <hdf5.h>
#include <math.h>
#include <mpi.h>

#define STEPS 12
#define SIDE 160
#define DEPTH 8 /* of one rank's slice of the box */
#define SOURCES 12

static float slice[SIDE][SIDE][DEPTH];

static float height(int step, int x, int y, int z)
{
    double sum = 0;

    for (int source = 0; source < SOURCES; source++) {
        double across = x - 12.0 * source, along = y - SIDE / 2.0;

        sum += sin(sqrt(across * across + along * along + z * z) - step);
    }
    return (float)sum;
}

static void compute(int step, int rank)
{
    for (int x = 0; x < SIDE; x++)
        for (int y = 0; y < SIDE; y++)
            for (int z = 0; z < DEPTH; z++)
                slice[x][y][z] = height(step, x, y, rank * DEPTH + z);
}

static void save(hid_t dataset, int step, int rank)
{
    hsize_t start[] = {step, 0, 0, (hsize_t)rank * DEPTH}, count[] = {1, SIDE, SIDE, DEPTH};
    hid_t in_memory = H5Screate_simple(4, count, NULL), in_file = H5Dget_space(dataset);
    hid_t transfer = H5Pcreate(H5P_DATASET_XFER);

    H5Sselect_hyperslab(in_file, H5S_SELECT_SET, start, NULL, count, NULL);
    H5Pset_dxpl_mpio(transfer, H5FD_MPIO_INDEPENDENT);
    if (H5Dwrite(dataset, H5T_NATIVE_FLOAT, in_memory, in_file, transfer, slice) < 0)
        MPI_Abort(MPI_COMM_WORLD, 1);
    H5Pclose(transfer);
    H5Sclose(in_file);
    H5Sclose(in_memory);
}

int main(int argc, char **argv)
{
    int rank, ranks;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    hid_t access = H5Pcreate(H5P_FILE_ACCESS);

    H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL);
    hid_t file = H5Fcreate("ripples.h5", H5F_ACC_TRUNC, H5P_DEFAULT, access);
    hid_t box = H5Screate_simple(4, (hsize_t[]){STEPS, SIDE, SIDE, (hsize_t)ranks * DEPTH}, NULL);
    hid_t dataset =
        H5Dcreate2(file, "height", H5T_NATIVE_FLOAT, box, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);

    if (dataset < 0)
        MPI_Abort(MPI_COMM_WORLD, 1);
    for (int step = 0; step < STEPS; step++) {
        compute(step, rank);
        save(dataset, step, rank);
    }
    H5Dclose(dataset);
    H5Sclose(box);
    H5Fclose(file);
    H5Pclose(access);
    return MPI_Finalize();
}
