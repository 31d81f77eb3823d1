/* A call of a function in mpi_functions.h, and the two files that record such calls. */
#ifndef DFT_WRAPPERS_MPI_CALL_H
#define DFT_WRAPPERS_MPI_CALL_H

#include "call.h"
#include "mpi_abi.h"

enum mpi_trait {
    STARTS = 1 << 0, /* MPI, or a file */
    ENDS = 1 << 1,
    SILENT = 1 << 2, /* it gives no event */
    READS = 1 << 3,
    WRITES = 1 << 4,
    COLLECTIVE = 1 << 5,
    NONBLOCKING = 1 << 6,
    SHARED = 1 << 7, /* asking for the shared file pointer would take a lock and a read */
    LARGE = 1 << 8,
    OF_FILES = 1 << 9,
};

#define LETTERS ('z' - 'A' + 1)

struct mpi_function {
    const char *name, *category, *parameters;
    unsigned traits;
    uint8_t positions[LETTERS]; /* of each letter in `parameters`, plus 1 */
};

struct mpi_call {
    struct call call;
    const struct mpi_function *row;
    struct mpi *mpi;
    any_function *function;
    word *words;
    bool is_recorded;
    struct mpi_status own_status;
};

static inline bool has(const struct mpi_call *call, char letter)
{
    return call->row->positions[letter - 'A'];
}

/* 0 if it has none. */
static inline word argument(const struct mpi_call *call, char letter)
{
    return has(call, letter) ? call->words[call->row->positions[letter - 'A'] - 1] : 0;
}

static inline int64_t count_of(const struct mpi_call *call)
{
    return call->row->traits & LARGE ? (int64_t)argument(call, 'n') : (int)argument(call, 'n');
}

/* Once it has succeeded. */
static inline int64_t bytes_asked(const struct mpi_call *call)
{
    return count_of(call) > 0 ? count_of(call) * mpi_size_of(call->mpi, argument(call, 't')) : 0;
}

/* Before the call. It lends ours if the program ignores the status. May give NULL. */
static inline const struct mpi_status *status_of(struct mpi_call *call, char letter)
{
    if (has(call, letter) && argument(call, letter) == call->mpi->no_status) {
        call->own_status = (struct mpi_status){};
        call->words[call->row->positions[letter - 'A'] - 1] = (word)&call->own_status;
    }
    return (const void *)argument(call, letter);
}

static inline word mpi_run(struct mpi_call *call)
{
    return call_run(&call->call, call->is_recorded, call->function, call->words);
}

/* Each runs the call, and records it. */
word mpi_file_call(struct mpi_call *call);
word mpi_message_call(struct mpi_call *call);

#endif
