/* libdftracer_mpi.so: a wrapper for each row of mpi_functions.h. */
#include "mpi_call.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>

#define BIG(name, cat, traits, parameters) \
    ROW(name, cat, traits, parameters) ROW(name##_c, cat, (traits) | LARGE, parameters)

/* Function N has the symbols 2N, which is MPI_, and 2N + 1. */
enum {
#define ROW(name, ...) FUNCTION_##name,
#include "mpi_functions.h"
#undef ROW
    FUNCTION_COUNT
};

static struct mpi_function functions[] = {
#define ROW(name, cat, traits, parameters) {"MPI_" #name, #cat, parameters, traits, {}},
#include "mpi_functions.h"
#undef ROW
};

static const struct symbol symbols[] = {
#define ROW(name, ...) {"MPI_" #name, {}}, {"PMPI_" #name, {}},
#include "mpi_functions.h"
#undef ROW
};

static void read_library(struct library *library, const struct module *module,
                         const struct module *program)
{
    for (struct mpi_function *row = functions; row < functions + FUNCTION_COUNT; row++) {
        for (const char *letter = row->parameters; *letter; letter++)
            if (*letter != '-')
                row->positions[*letter - 'A'] = letter - row->parameters + 1;
        row->traits |= strcmp(row->category, "MPIIO") ? 0 : OF_FILES;
    }
    mpi_read_library(library, module, program);
}

const struct wrapped_layer wrapped_layer = {
    .id = DFT_WRAPPED_MPI,
    .symbols = symbols,
    .symbol_count = COUNT_OF(symbols),
    .anchor = "PMPI_Get_version",
    .library_size = sizeof(struct mpi),
    .read_library = read_library,
    .constant_marks = {"MPICH Version:", "Open MPI v%d.%d.%d"},
};

static void announce(struct mpi *mpi)
{
    int saved_errno = errno;
    char rank[16];

    if (mpi->abi)
        report_library(DFT_FORM_WRAPPED, mpi->library.path, "abi", mpi->abi);
    else
        report_library(DFT_FORM_UNWRAPPED, mpi->library.path, "reason", "unknown_abi");
    snprintf(rank, sizeof(rank), "%d", mpi->rank - 1);
    if (mpi->rank)
        report(DFT_FORM_RANK, rank, NULL);
    errno = saved_errno;
}

static bool counts_are_small(const struct mpi_function *row, const word *words)
{
    for (size_t i = 0; row->parameters[i]; i++)
        if (strchr("nN", row->parameters[i]) && (int64_t)words[i] > INT_MAX)
            return false;
    return true;
}

/* MPI calls itself, and so does a profiler that lies between our two wrappers of one function. */
static bool is_inner_call(unsigned symbol, const struct mpi *mpi, const void *caller,
                          const void *frame)
{
    return call_is_nested(frame) && (symbol % 2 || library_holds(&mpi->library, caller));
}

static word intercept(unsigned symbol, word *words, const void *caller, unsigned copy)
{
    const struct binding *binding = binding_of(symbol, caller, copy);
    const struct mpi_function *row = &functions[symbol / 2];

    /* mpi4py looks for these at run time, and finds our wrapper even where MPI has none. */
    if (!binding->function && (row->traits & LARGE)) {
        if (!counts_are_small(row, words))
            return MPI_ERR_COUNT;
        row--;
        binding = binding_of(symbol - 2, caller, copy);
    }
    if (!binding->function)
        return MPI_ERR_OTHER;

    struct mpi *mpi = (struct mpi *)binding->library;
    struct mpi_call call;

    wrappers_load();
    if (!mpi || is_inner_call(symbol, mpi, caller, &call) ||
        ((row->traits & SILENT) && !mpi->io_requests))
        return call_with(binding->function, words);
    call.is_recorded = !(row->traits & SILENT) && dft_recording();
    if (call.is_recorded && library_is_news(&mpi->library))
        announce(mpi);
    if (!mpi->abi)
        return call_with(binding->function, words);
    call.row = row;
    call.mpi = mpi;
    call.function = binding->function;
    call.words = words;
    call_prepare(&call.call, row->name, row->category,
                 has(&call, 'a') ? DFT_FORM_OPENING : DFT_FORM_CALL);

    word result = row->traits & OF_FILES ? mpi_file_call(&call) : mpi_message_call(&call);

    call_finish(&call.call);
    return result;
}

#define ROW(name, cat, traits, parameters)                           \
    WRAPPER(MPI_##name, 2 * FUNCTION_##name, sizeof(parameters) - 1) \
    WRAPPER(PMPI_##name, 2 * FUNCTION_##name + 1, sizeof(parameters) - 1)
#include "mpi_functions.h"
