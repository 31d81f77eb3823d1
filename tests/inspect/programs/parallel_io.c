/*
 * parallel_io FILE MODE [KEY=VALUE...]: an MPI program with one habit of I/O, or with its cure.
 * The keys of `settings` are its own, and any other is a hint. Rank 0 prints the seconds taken.
 */
#include <hdf5.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { PIECE = 1000, PIECES = 1000, RECORD = 256 << 10, RECORDS = 16, SIDE = 1024, COLUMNS = 16 };
enum { PART = 4 << 20, ROUNDS = 4, MOST_RANKS = 8 };
enum setting { COLLECTIVE, HEADER, ALIGN, ROWS, WIDTH, CACHE, DEFLATE, CONVERT, SETTINGS };

static const char *const keys[SETTINGS] = {"collective", "header", "align",   "rows",
                                           "width",      "cache",  "deflate", "convert"};
static long settings[SETTINGS];
static char data[MOST_RANKS * PART];
static const char *path;
static MPI_Info hints;
static int rank, ranks;

static void check(long result)
{
    if (result < 0)
        MPI_Abort(MPI_COMM_WORLD, 1);
}

static MPI_File open_on(MPI_Comm comm)
{
    MPI_File file;

    MPI_File_open(comm, path, MPI_MODE_CREATE | MPI_MODE_RDWR, hints, &file);
    return file;
}

/* The ranks' pieces alternate. */
static MPI_File open_with_view(void)
{
    MPI_File file = open_on(MPI_COMM_WORLD);
    MPI_Datatype mine;

    MPI_Type_vector(PIECES, PIECE, PIECE * ranks, MPI_BYTE, &mine);
    MPI_Type_commit(&mine);
    MPI_File_set_view(file, (MPI_Offset)rank * PIECE, MPI_BYTE, mine, "native", MPI_INFO_NULL);
    return file;
}

static void pieces(void)
{
    MPI_File file = open_on(MPI_COMM_WORLD);

    for (MPI_Offset n = 0; n < PIECES; n++)
        MPI_File_write_at(file, (n * ranks + rank) * PIECE, data, PIECE, MPI_BYTE,
                          MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}

static void write_view(void)
{
    MPI_File file = open_with_view();

    (settings[COLLECTIVE] ? MPI_File_write_all : MPI_File_write)(file, data, PIECES * PIECE,
                                                                 MPI_BYTE, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}

static void read_view(void)
{
    MPI_File file = open_with_view();

    (settings[COLLECTIVE] ? MPI_File_read_all : MPI_File_read)(file, data, PIECES * PIECE, MPI_BYTE,
                                                               MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}

static void records(void)
{
    MPI_File file = open_on(MPI_COMM_WORLD);

    for (MPI_Offset n = 0; n < RECORDS; n++)
        MPI_File_write_at(file, settings[HEADER] + (n * ranks + rank) * RECORD, data, RECORD,
                          MPI_BYTE, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}

static void read_part(int part, MPI_Offset offset)
{
    MPI_File file = open_on(MPI_COMM_WORLD);

    (settings[COLLECTIVE] ? MPI_File_read_at_all : MPI_File_read_at)(file, offset, data, part,
                                                                     MPI_BYTE, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}

static void even(void)
{
    read_part(PART, (MPI_Offset)rank * PART);
}

/* The last rank takes three quarters of each other's part. */
static void uneven(void)
{
    int less = PART / 4;

    read_part(rank < ranks - 1 ? less : ranks * PART - rank * less, (MPI_Offset)rank * less);
}

static void read_on_first(void)
{
    if (rank == 0) {
        MPI_File file = open_on(MPI_COMM_SELF);

        MPI_File_read(file, data, ranks * PART, MPI_BYTE, MPI_STATUS_IGNORE);
        MPI_File_close(&file);
    }
}

static void funnel(void)
{
    read_on_first();
    MPI_Scatter(data, PART, MPI_BYTE, rank ? data : MPI_IN_PLACE, PART, MPI_BYTE, 0,
                MPI_COMM_WORLD);
}

static void broadcast(void)
{
    read_on_first();
    MPI_Bcast(data, ranks * PART, MPI_BYTE, 0, MPI_COMM_WORLD);
}

/* The last rank is late for each collective write, which is itself quick. */
static void late(void)
{
    MPI_File file = open_with_view();

    for (int n = 0; n < ROUNDS; n++) {
        usleep(rank == ranks - 1 ? 400000 : 50000);
        MPI_File_write_all(file, data, PIECE, MPI_BYTE, MPI_STATUS_IGNORE);
    }
    MPI_File_close(&file);
}

/* All come at once, and wait for the one that writes. */
static void punctual(void)
{
    MPI_File file = open_with_view();

    for (int n = 0; n < ROUNDS; n++) {
        usleep(50000);
        MPI_File_write_all(file, data, PIECES * PIECE, MPI_BYTE, MPI_STATUS_IGNORE);
    }
    MPI_File_close(&file);
}

static void nonblocking(void)
{
    MPI_File file = open_on(MPI_COMM_WORLD);
    MPI_Request request;

    for (MPI_Offset n = 0; n < ROUNDS; n++) {
        MPI_File_iwrite_at(file, (n * ranks + rank) * PART, data, PART, MPI_BYTE, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE); /* NOLINT(clang-analyzer-optin.mpi.MPI-Checker) */
    }
    MPI_File_close(&file);
}

/* Each rank has one row in every round of `ranks` rows. A call takes `at_once` of them. */
static void write_rows(hsize_t length, hsize_t rounds, hsize_t at_once)
{
    hid_t access = H5Pcreate(H5P_FILE_ACCESS), transfer = H5Pcreate(H5P_DATASET_XFER);
    hsize_t shape[] = {rounds * ranks, length}, stride[] = {ranks, 1}, count[] = {at_once, length};
    hid_t space = H5Screate_simple(2, shape, NULL), memory = H5Screate_simple(2, count, NULL);
    hid_t type = settings[CONVERT] ? H5T_NATIVE_SCHAR : H5T_NATIVE_UCHAR, file, dataset;

    check(H5Pset_fapl_mpio(access, MPI_COMM_WORLD, hints));
    if (settings[ALIGN])
        check(H5Pset_alignment(access, settings[ALIGN], settings[ALIGN]));
    if (settings[COLLECTIVE])
        check(H5Pset_dxpl_mpio(transfer, H5FD_MPIO_COLLECTIVE));
    check(file = H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, access));
    check(dataset = H5Dcreate2(file, "rows", H5T_NATIVE_UCHAR, space, H5P_DEFAULT, H5P_DEFAULT,
                               H5P_DEFAULT));
    for (hsize_t n = 0; n < rounds; n += at_once) {
        hsize_t start[] = {n * ranks + rank, 0};

        check(H5Sselect_hyperslab(space, H5S_SELECT_SET, start, stride, count, NULL));
        check(H5Dwrite(dataset, type, memory, space, transfer, data));
    }
    check(H5Dclose(dataset));
    check(H5Fclose(file));
}

static void h5_pieces(void)
{
    write_rows(PIECE, PIECES, 1);
}

static void h5_view(void)
{
    write_rows(PIECE, PIECES, PIECES);
}

static void h5_records(void)
{
    write_rows(RECORD, RECORDS, 1);
}

static void h5_create(void)
{
    hsize_t shape[] = {SIDE, SIDE}, chunk[] = {settings[ROWS], settings[WIDTH]};
    hid_t layout = H5Pcreate(H5P_DATASET_CREATE), file, dataset;

    check(H5Pset_chunk(layout, 2, chunk));
    if (settings[DEFLATE])
        check(H5Pset_deflate(layout, 1));
    check(file = H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT));
    check(dataset = H5Dcreate2(file, "grid", H5T_NATIVE_FLOAT, H5Screate_simple(2, shape, NULL),
                               H5P_DEFAULT, layout, H5P_DEFAULT));
    check(H5Dwrite(dataset, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, data));
    check(H5Dclose(dataset));
    check(H5Fclose(file));
}

static void read_boxes(hsize_t width, hsize_t boxes)
{
    hsize_t count[] = {SIDE, width};
    hid_t access = H5Pcreate(H5P_DATASET_ACCESS), memory = H5Screate_simple(2, count, NULL);
    hid_t file, dataset, space;

    if (settings[CACHE])
        check(H5Pset_chunk_cache(access, H5D_CHUNK_CACHE_NSLOTS_DEFAULT, settings[CACHE],
                                 H5D_CHUNK_CACHE_W0_DEFAULT));
    check(file = H5Fopen(path, H5F_ACC_RDONLY, H5P_DEFAULT));
    check(dataset = H5Dopen2(file, "grid", access));
    space = H5Dget_space(dataset);
    for (hsize_t n = 0; n < boxes; n++) {
        hsize_t start[] = {0, n * width};

        check(H5Sselect_hyperslab(space, H5S_SELECT_SET, start, NULL, count, NULL));
        check(H5Dread(dataset, H5T_NATIVE_FLOAT, memory, space, H5P_DEFAULT, data));
    }
    check(H5Dclose(dataset));
    check(H5Fclose(file));
}

static void h5_columns(void)
{
    read_boxes(1, COLUMNS);
}

static void h5_whole(void)
{
    read_boxes(SIDE, 1);
}

#define MODE(name)  \
    {               \
#name, name \
    }
static const struct {
    const char *name;
    void (*run)(void);
} modes[] = {
    MODE(pieces),    MODE(write_view),  MODE(read_view),  MODE(records),   MODE(even),
    MODE(uneven),    MODE(funnel),      MODE(broadcast),  MODE(late),      MODE(punctual),
    MODE(h5_pieces), MODE(h5_view),     MODE(h5_records), MODE(h5_create), MODE(h5_columns),
    MODE(h5_whole),  MODE(nonblocking),
};

static void set(char *word)
{
    char *value = strchr(word, '=');

    check(value ? 0 : -1);
    *value++ = '\0'; /* NOLINT(clang-analyzer-core.NullDereference): MPI_Abort does not return */
    for (int n = 0; n < SETTINGS; n++)
        if (strcmp(word, keys[n]) == 0) {
            settings[n] = strtol(value, NULL, 10);
            return;
        }
    MPI_Info_set(hints, word, value);
}

int main(int argc, char **argv)
{
    size_t mode = 0, count = sizeof(modes) / sizeof(*modes);
    double began;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_Info_create(&hints);
    while (argc > 2 && mode < count && strcmp(argv[2], modes[mode].name) != 0)
        mode++;
    if (argc < 3 || mode == count || ranks > MOST_RANKS)
        return MPI_Abort(MPI_COMM_WORLD, 2);
    path = argv[1];
    for (int n = 3; n < argc; n++)
        set(argv[n]);
    MPI_Barrier(MPI_COMM_WORLD);
    began = MPI_Wtime();
    modes[mode].run();
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        printf("%f\n", MPI_Wtime() - began);
    return MPI_Finalize();
}
