/* The requests of nonblocking MPI-IO, so that a wait for one is not taken for a wait for a rank. */
#ifndef DFT_WRAPPERS_MPI_REQUESTS_H
#define DFT_WRAPPERS_MPI_REQUESTS_H

#include "handles.h"
#include "mpi_abi.h"

struct io_request {
    struct handle handle;
    char path[];
};

/* Those among the requests that a call is given. */
struct awaited_io {
    size_t count;
    struct awaited_request {
        struct io_request *request;
        size_t index;
    } * list;
};

void io_request_begin(struct mpi *mpi, word request, const char *path);

struct awaited_io io_requests_among(struct mpi *mpi, word requests, int count);
/* After the call. Leaves those that it has ended, and forgets them. */
void io_requests_keep_ended(struct mpi *mpi, word requests, struct awaited_io *awaited);
void io_requests_free(struct awaited_io *awaited);

#endif
