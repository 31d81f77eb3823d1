/* What differs between MPICH with its kin (Intel MPI, MVAPICH, Cray) and Open MPI. */
#ifndef DFT_WRAPPERS_MPI_ABI_H
#define DFT_WRAPPERS_MPI_ABI_H

#include "layer.h"

#define MPI_SUCCESS 0
#define MPI_ERR_COUNT 2
#define MPI_ERR_OTHER 15 /* MPICH's; it is an error in any MPI */
#define MPI_MODE_SEQUENTIAL 256
#define MPI_SEEK_SET 600

/* Room for either's. */
struct mpi_status {
    _Alignas(8) int ints[8];
};

/* A handle goes in a word, whether it is an int or a pointer. */
#define MPI_QUERIES(X)                                              \
    X(Comm_rank, (word, int *))                                     \
    X(Comm_size, (word, int *))                                     \
    X(Type_size_x, (word, int64_t *))                               \
    X(Type_get_extent_x, (word, int64_t *, int64_t *))              \
    X(Type_get_true_extent_x, (word, int64_t *, int64_t *))         \
    X(Get_elements_x, (const struct mpi_status *, word, int64_t *)) \
    X(Info_get_nkeys, (word, int *))                                \
    X(Info_get_nthkey, (word, int, char *))                         \
    X(Info_get, (word, const char *, int, char *, int *))           \
    X(Info_free, (word *))                                          \
    X(File_get_info, (word, word *))                                \
    X(File_get_position, (word, int64_t *))                         \
    X(File_get_byte_offset, (word, int64_t, int64_t *))

struct mpi {
    struct library library;
    const char *abi; /* NULL if it is unknown */
    bool has_int_handles;
    word world, byte, no_datatype, no_info, no_status;
    int source_in_status;
    _Atomic int rank; /* plus 1, once it is known */
    _Atomic int io_requests;
#define X(name, parameters) int(*name) parameters;
    MPI_QUERIES(X)
#undef X
};

void mpi_read_library(struct library *library, const struct module *module,
                      const struct module *program);

static inline word mpi_handle(const struct mpi *mpi, word argument)
{
    return mpi->has_int_handles ? (uint32_t)argument : argument;
}

static inline word mpi_handle_in(const struct mpi *mpi, word array, size_t index)
{
    return mpi->has_int_handles ? ((const uint32_t *)array)[index] : ((const word *)array)[index];
}

/* Only for a datatype that a call has just accepted: any other would reach an error handler. */
int64_t mpi_size_of(const struct mpi *mpi, word datatype);
/* Negative if the status does not say. */
int64_t mpi_bytes_in(const struct mpi *mpi, const struct mpi_status *status);

#endif
