#include "mpi_abi.h"

#include <string.h>

/* These values are fixed by the MPICH ABI Compatibility Initiative. */
static bool read_mpich(struct mpi *mpi, const struct module *module)
{
    /* The function behind MPI_DUP_FN. The library of MPI 5's own ABI has other constants. */
    if (!module_definition(module, "MPIR_Dup_fn", NULL) || strstr(module->soname, "mpi_abi"))
        return false;
    mpi->has_int_handles = true;
    mpi->world = 0x44000000;
    mpi->byte = 0x4c00010d;
    mpi->no_datatype = 0x0c000000;
    mpi->no_info = 0x1c000000;
    mpi->no_status = 1;
    mpi->source_in_status = 2;
    return true;
}

static bool read_open_mpi(struct mpi *mpi, const struct module *module,
                          const struct module *program)
{
    mpi->world = (word)module_variable(module, program, "ompi_mpi_comm_world");
    mpi->byte = (word)module_variable(module, program, "ompi_mpi_byte");
    mpi->no_datatype = (word)module_variable(module, program, "ompi_mpi_datatype_null");
    mpi->no_info = (word)module_variable(module, program, "ompi_mpi_info_null");
    return mpi->world && mpi->byte && mpi->no_datatype && mpi->no_info &&
           !strstr(module->soname, "mpi_abi");
}

void mpi_read_library(struct library *library, const struct module *module,
                      const struct module *program)
{
    struct mpi *mpi = (struct mpi *)library;

#define X(name, parameters)                                            \
    if (!(mpi->name = module_definition(module, "PMPI_" #name, NULL))) \
        return;
    MPI_QUERIES(X)
#undef X
    mpi->abi = read_mpich(mpi, module)               ? "mpich"
               : read_open_mpi(mpi, module, program) ? "openmpi"
                                                     : NULL;
}

int64_t mpi_size_of(const struct mpi *mpi, word datatype)
{
    int64_t size = 0;

    datatype = mpi_handle(mpi, datatype);
    if (datatype && datatype != mpi->no_datatype)
        mpi->Type_size_x(datatype, &size);
    return size > 0 ? size : 0;
}

int64_t mpi_bytes_in(const struct mpi *mpi, const struct mpi_status *status)
{
    int64_t bytes = -1;

    mpi->Get_elements_x(status, mpi->byte, &bytes);
    return bytes;
}
