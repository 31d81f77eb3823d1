/* hdf5_calls SCENE. What it prints must not change if it is traced. */
#include <errno.h>
#include <hdf5.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define P H5P_DEFAULT
#define SIZES(...) ((const hsize_t[]){__VA_ARGS__})

static double buffer[20 * 8];

static hid_t create_table(hid_t place, const char *name)
{
    hid_t space = H5Screate_simple(2, SIZES(20, 8), SIZES(H5S_UNLIMITED, 8));
    hid_t list = H5Pcreate(H5P_DATASET_CREATE);

    H5Pset_chunk(list, 2, SIZES(10, 4));
    H5Pset_shuffle(list);
    H5Pset_deflate(list, 1);
    return H5Dcreate2(place, name, H5T_IEEE_F32LE, space, P, list, P);
}

static void read_selected(hid_t dataset, hid_t space)
{
    hid_t memory = H5Screate_simple(1, SIZES(H5Sget_select_npoints(space)), NULL);

    H5Dread(dataset, H5T_NATIVE_FLOAT, memory, space, P, buffer);
}

static void selections(void)
{
    hid_t file = H5Fcreate("data/f.h5", H5F_ACC_TRUNC, P, P),
          group = H5Gcreate2(file, "g", P, P, P);
    hid_t table = create_table(group, "x"), space = H5Dget_space(table);

    H5Dwrite(table, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, P, buffer);
    H5Sselect_hyperslab(space, H5S_SELECT_SET, SIZES(3, 0), NULL, SIZES(1, 8), NULL);
    read_selected(table, space);
    H5Sselect_hyperslab(space, H5S_SELECT_SET, SIZES(1, 2), SIZES(4, 1), SIZES(3, 2), NULL);
    read_selected(table, space);
    H5Sselect_elements(space, H5S_SELECT_SET, 2, SIZES(0, 1, 5, 6));
    read_selected(table, space);
    H5Sselect_none(space);
    read_selected(table, space);

    hid_t attribute =
        H5Acreate2(table, "units", H5T_NATIVE_INT, H5Screate_simple(1, SIZES(3), NULL), P, P);
    H5Awrite(attribute, H5T_NATIVE_INT, buffer);
    H5Aclose(attribute);

    hid_t scalar = H5Dcreate2(file, "one", H5T_NATIVE_INT, H5Screate(H5S_SCALAR), P, P, P);
    H5Dwrite(scalar, H5T_NATIVE_INT, H5S_ALL, H5S_ALL, P, buffer);
    H5Dclose(scalar);
    H5Dclose(table);
    H5Gclose(group);
    H5Fclose(file);
}

static void read_all(hid_t dataset)
{
    H5Dread(dataset, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, P, buffer);
}

/* Each read is of a dataset whose name, file or shape is not what it first seemed. */
static void changes(void)
{
    hid_t other = H5Fcreate("data/other.h5", H5F_ACC_TRUNC, P, P);
    hobj_ref_t reference;

    H5Dclose(create_table(other, "far"));
    H5Fclose(other);

    hid_t file = H5Fcreate("data/f.h5", H5F_ACC_TRUNC, P, P);
    hid_t table = create_table(file, "x"), again = H5Dopen2(file, "x", P);

    read_all(table);
    H5Dset_extent(again, SIZES(5, 8));
    read_all(table);
    H5Lmove(file, "x", file, "y", P, P);
    read_all(table);
    H5Lcreate_external("other.h5", "/far", file, "link", P, P);
    read_all(H5Dopen2(file, "link", P));
    H5Rcreate(&reference, file, "y", H5R_OBJECT, -1);
    read_all(H5Rdereference2(file, P, H5R_OBJECT, &reference));

    hid_t anonymous =
        H5Dcreate_anon(file, H5T_NATIVE_INT, H5Screate_simple(1, SIZES(2), NULL), P, P);
    read_all(anonymous);
    H5Olink(anonymous, file, "z", P, P);
    read_all(anonymous);
    if (chdir("/") == 0)
        read_all(H5Dopen2(file, "z", P));
}

static void read_by_name(hid_t file, const char *name)
{
    hid_t dataset = H5Dopen2(file, name, P);

    read_all(dataset);
    H5Dclose(dataset);
}

static void create_row(hid_t file, const char *name, hsize_t size)
{
    H5Dclose(H5Dcreate2(file, name, H5T_NATIVE_INT, H5Screate_simple(1, &size, NULL), P, P, P));
}

/* One name, opened again and again, while what lies behind it changes. */
static void reopens(void)
{
    hid_t file = H5Fcreate("data/f.h5", H5F_ACC_TRUNC, P, P), table = create_table(file, "x");

    read_by_name(file, "x");
    read_by_name(file, "x");
    H5Dset_extent(table, SIZES(5, 8));
    H5Dclose(table);
    read_by_name(file, "x");
    H5Ldelete(file, "x", P);
    create_row(file, "x", 3);
    read_by_name(file, "x");
    H5Lmove(file, "x", file, "y", P, P);
    create_row(file, "x", 4);
    read_by_name(file, "x");
    H5Fclose(file);
    H5close();
    file = H5Fcreate("data/f.h5", H5F_ACC_TRUNC, P, P);
    create_row(file, "x", 6);
    read_by_name(file, "x");

    hid_t type = H5Tcopy(H5T_NATIVE_INT), row = H5Dopen2(file, "x", P);
    H5Dread(row, type, H5S_ALL, H5S_ALL, P, buffer);
    H5Tset_size(type, 2);
    H5Dread(row, type, H5S_ALL, H5S_ALL, P, buffer);
}

static void show(hid_t result)
{
    printf("%d, %zd errors\n", result < 0, H5Eget_num(H5E_DEFAULT));
}

/* HDF5 prints each failure on stderr, too. */
static void errors(void)
{
    show(H5Fopen("data/none.h5", H5F_ACC_RDONLY, P));

    hid_t file = H5Fcreate("data/f.h5", H5F_ACC_TRUNC, P, P), table = create_table(file, "x");
    show(H5Dopen2(file, "none", P));
    show(H5Dopen2(file, NULL, P));
    show(H5Dread(table, -1, H5S_ALL, H5S_ALL, P, buffer));
    show(H5Dread(12345, H5T_NATIVE_INT, H5S_ALL, H5S_ALL, P, buffer));
    show(H5Dread(file, H5T_NATIVE_INT, H5S_ALL, H5S_ALL, P, buffer));
    show(H5Dclose(H5T_NATIVE_INT));
    show(H5Dread(table, H5T_NATIVE_INT, H5S_ALL, H5S_ALL, P, buffer));
    errno = EDOM;
    show(H5Dclose(table));
    printf("errno %d\n", errno);
    show(H5Dclose(table));
    H5Fclose(file);
}

static void chunks(void)
{
    hid_t file = H5Fcreate("data/f.h5", H5F_ACC_TRUNC, P, P), table = create_table(file, "x");
    uint32_t filters;

    H5Dwrite_chunk(table, P, 3, SIZES(10, 4), 160, buffer);
#if H5_VERSION_GE(2, 0, 0)
    H5Dread_chunk2(table, P, SIZES(10, 4), &filters, buffer, &(size_t){sizeof(buffer)});
#else
    H5Dread_chunk(table, P, SIZES(10, 4), &filters, buffer);
#endif
}

#if H5_VERSION_GE(1, 14, 0)
static void newer(void)
{
    hid_t events = H5EScreate(), file = H5Fcreate_async("data/f.h5", H5F_ACC_TRUNC, P, P, events);
    hid_t tables[] = {create_table(file, "x"), create_table(file, "y")};
    hid_t types[] = {H5T_NATIVE_FLOAT, H5T_NATIVE_DOUBLE}, all[] = {H5S_ALL, H5S_ALL};

    H5Dwrite_multi(2, tables, types, all, all, P, (const void *[]){buffer, buffer});
    H5Dread_async(tables[1], H5T_NATIVE_FLOAT, H5S_BLOCK, H5S_ALL, P, buffer, events);
}
#endif

#ifdef H5_HAVE_PARALLEL
static void parallel(void)
{
    int rank;

    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);

    hid_t access = H5Pcreate(H5P_FILE_ACCESS), transfer = H5Pcreate(H5P_DATASET_XFER);
    H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL);
    H5Pset_all_coll_metadata_ops(access, 1);
    H5Pset_dxpl_mpio(transfer, H5FD_MPIO_COLLECTIVE);

    hid_t file = H5Fcreate("data/f.h5", H5F_ACC_TRUNC, P, access);
    hid_t space = H5Screate_simple(2, SIZES(20, 8), NULL);
    hid_t table = H5Dcreate2(file, "x", H5T_NATIVE_FLOAT, space, P, P, P);

    H5Sselect_hyperslab(space, H5S_SELECT_SET, SIZES(10 * rank, 0), NULL, SIZES(10, 8), NULL);
    H5Dwrite(table, H5T_NATIVE_FLOAT, H5Screate_simple(1, SIZES(80), NULL), space, transfer,
             buffer);
    H5Dclose(table);
    table = H5Dopen2(file, "x", P);
    /* After a flush, a newer HDF5 broadcasts the dataset's header to whoever looks at it. */
    H5Lmove(file, "x", file, "y", P, P);
    H5Fflush(file, H5F_SCOPE_GLOBAL);
    if (rank == 1)
        read_selected(table, space);
    MPI_Barrier(MPI_COMM_WORLD);
    /* So it does with each group that it searches for a dataset that has lost its name. */
    H5Ldelete(file, "y", P);
    H5Gclose(H5Gcreate2(file, "g", P, P, P));
    H5Lmove(file, "g", file, "h", P, P);
    H5Fflush(file, H5F_SCOPE_GLOBAL);
    if (rank == 1)
        read_selected(table, space);
    MPI_Barrier(MPI_COMM_WORLD);
    H5Dclose(table);
    H5Fclose(file);
    MPI_Finalize();
}
#endif

int main(int count, char **words)
{
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {
        {"selections", selections},
        {"changes", changes},
        {"reopens", reopens},
        {"errors", errors},
        {"chunks", chunks},
#if H5_VERSION_GE(1, 14, 0)
        {"newer", newer},
#endif
#ifdef H5_HAVE_PARALLEL
        {"parallel", parallel},
#endif
    };

    for (size_t i = 0; count == 2 && i < sizeof(scenes) / sizeof(*scenes); i++) {
        if (!strcmp(words[1], scenes[i].name)) {
            scenes[i].play();
            return 0;
        }
    }
    return 2;
}
