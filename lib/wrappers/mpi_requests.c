#include "mpi_requests.h"

#include <stdlib.h>
#include <string.h>

/* A request may have the same value as a file. */
static const void *owner_of_requests(const struct mpi *mpi)
{
    return (const void *)&mpi->io_requests;
}

void io_request_begin(struct mpi *mpi, word value, const char *path)
{
    struct io_request *request = malloc(sizeof(*request) + strlen(path) + 1);

    if (!request)
        return;
    memcpy(request->path, path, strlen(path) + 1);
    mpi->io_requests += !handle_remove(owner_of_requests(mpi), value, NULL);
    handle_enter(&request->handle, owner_of_requests(mpi), value);
    handle_drop(request);
}

struct awaited_io io_requests_among(struct mpi *mpi, word requests, int count)
{
    struct awaited_io awaited = {};

    for (int i = 0; requests && i < count; i++) {
        struct io_request *request =
            handle_find(owner_of_requests(mpi), mpi_handle_in(mpi, requests, i));

        if (request && (awaited.list || (awaited.list = calloc(count, sizeof(*awaited.list)))))
            awaited.list[awaited.count++] = (struct awaited_request){request, i};
        else
            handle_drop(request);
    }
    return awaited;
}

void io_requests_keep_ended(struct mpi *mpi, word requests, struct awaited_io *awaited)
{
    size_t ended = 0;

    for (size_t i = 0; i < awaited->count; i++) {
        struct io_request *request = awaited->list[i].request;

        if (mpi_handle_in(mpi, requests, awaited->list[i].index) == request->handle.value) {
            handle_drop(request);
            continue;
        }
        mpi->io_requests -= handle_remove(owner_of_requests(mpi), request->handle.value, request);
        awaited->list[ended++] = awaited->list[i];
    }
    awaited->count = ended;
}

void io_requests_free(struct awaited_io *awaited)
{
    for (size_t i = 0; i < awaited->count; i++)
        handle_drop(awaited->list[i].request);
    free(awaited->list);
}
