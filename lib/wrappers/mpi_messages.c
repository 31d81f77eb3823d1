/* The MPI calls that name no file: collectives, point-to-point calls and waits. */
#include "mpi_call.h"
#include "mpi_requests.h"
#include "mpi_sums.h"

#include <stdio.h>

/* Wildcards and MPI_PROC_NULL are negative. */
static inline __attribute__((always_inline)) void add_unless_negative(struct mpi_call *call,
                                                                      const char *key, int value)
{
    if (value >= 0)
        add_number(&call->call, key, value, MT_KEY);
}

static int int_argument(const struct mpi_call *call, char letter)
{
    return has(call, letter) ? (int)argument(call, letter) : -1;
}

static void add_parties(struct mpi_call *call, const struct awaited_io *io, int source)
{
    if (io->count)
        add_text(&call->call, DFT_FILE_TAG, io->list->request->path, MT_KEY);
    if (has(call, 'c') && mpi_handle(call->mpi, argument(call, 'c')) == call->mpi->world)
        add_text(&call->call, "comm", "world", MT_KEY);
    add_unless_negative(call, "root", int_argument(call, 'r'));
    add_unless_negative(call, "dest", int_argument(call, 'd'));
    add_unless_negative(call, "source", source);
    if (int_argument(call, 'g') >= 0)
        add_number(&call->call, "tag", int_argument(call, 'g'), MT_IGNORE);
}

/* Negative if it has none to tell. A rank that takes no part may pass any datatype. */
static int64_t bytes_of(const struct mpi_call *call, const struct mpi_status *status)
{
    if (!has(call, 't'))
        return has(call, 'S') && status ? mpi_bytes_in(call->mpi, status) : -1;
    if ((has(call, 'r') && int_argument(call, 'r') < 0) ||
        (has(call, 'd') && int_argument(call, 'd') < 0))
        return 0;
    return bytes_asked(call);
}

static void add_size_of(struct mpi_call *call, word communicator)
{
    int size = -1;

    call->mpi->Comm_size(communicator, &size);
    add_unless_negative(call, "comm_size", size);
}

static void learn_rank(struct mpi_call *call)
{
    char text[16];
    int rank;

    if (call->mpi->Comm_rank(call->mpi->world, &rank) != MPI_SUCCESS)
        return;
    call->mpi->rank = rank + 1;
    snprintf(text, sizeof(text), "%d", rank);
    report(DFT_FORM_RANK, text, NULL);
}

static void write_whole(struct mpi_call *call, const struct awaited_io *io,
                        const struct mpi_status *status, int result)
{
    bool knows_source = status && result == MPI_SUCCESS;

    call_clear_tags(&call->call);
    add_parties(call, io,
                knows_source ? status->ints[call->mpi->source_in_status] : int_argument(call, 's'));
    if (has(call, 'k'))
        add_number(&call->call, "requests", int_argument(call, 'k'), MT_VALUE);
    if (io->count)
        add_number(&call->call, "io_requests", io->count, MT_VALUE);
    if (result == MPI_SUCCESS) {
        int64_t bytes = bytes_of(call, status);

        if (has(call, 'c'))
            add_size_of(call, argument(call, 'c'));
        if (bytes >= 0)
            add_number(&call->call, "bytes", bytes, MT_VALUE);
        if (call->row->traits & STARTS) {
            add_unless_negative(call, "rank", call->mpi->rank - 1);
            add_size_of(call, call->mpi->world);
        }
    }
    add_result(&call->call, result, result != MPI_SUCCESS);
    call_write(&call->call);
}

word mpi_message_call(struct mpi_call *call)
{
    const struct dft_event *event = &call->call.event;
    const struct mpi_status *status = NULL;
    struct awaited_io io = {};

    if (has(call, 'q') && call->mpi->io_requests)
        io = io_requests_among(call->mpi, argument(call, 'q'),
                               has(call, 'k') ? int_argument(call, 'k') : 1);
    if (call->is_recorded) {
        status = status_of(call, has(call, 'S') ? 'S' : 'Z');
        add_parties(call, &io, int_argument(call, 's'));
    }
    if (call->row->traits & ENDS)
        mpi_sums_write();

    word result = mpi_run(call);
    bool is_plain = (int)result == MPI_SUCCESS && !(call->row->traits & (STARTS | ENDS));

    if (io.list)
        io_requests_keep_ended(call->mpi, argument(call, 'q'), &io);
    if ((call->row->traits & STARTS) && (int)result == MPI_SUCCESS)
        learn_rank(call);
    if (call->is_recorded &&
        !(is_plain && !io.count && is_fast(event) && mpi_sums_add(event, bytes_of(call, status))))
        write_whole(call, &io, status, (int)result);
    if (io.list)
        io_requests_free(&io);
    return result;
}
