/* MPI-IO. Files and views are followed even while nothing records, for a recording that comes. */
#include "mpi_call.h"
#include "mpi_requests.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#define HINT_MAX 255 /* of a key or a value */
#define HINTS_MAX 2048

struct view {
    int64_t disp, etype_size;
    enum { DENSE, WITH_HOLES, UNMAPPABLE } kind;
};

struct mpi_file {
    struct handle handle;
    int comm_size;
    struct view view;
    /* Its own pointer in etypes, or -1. To find it in a view with holes, ROMIO walks the file. */
    _Atomic int64_t pointer;
    char path[];
};

static void enter_file(struct mpi *mpi, word value, const char *path, int comm_size,
                       struct view view)
{
    struct mpi_file *file = malloc(sizeof(*file) + strlen(path) + 1);

    if (!file) {
        handle_remove(mpi, value, NULL);
        return;
    }
    *file = (struct mpi_file){.comm_size = comm_size, .view = view};
    memcpy(file->path, path, strlen(path) + 1);
    handle_enter(&file->handle, mpi, value);
    handle_drop(file);
}

/* ROMIO takes "lustre:PATH" as a choice of its driver. */
static const char *without_driver(const char *name)
{
    static const char *const drivers[] = {
        "ufs:",   "nfs:",  "lustre:", "gpfs:",    "xfs:",   "ime:",
        "panfs:", "daos:", "pvfs2:",  "quobyte:", "testfs:"};

    for (size_t i = 0; i < COUNT_OF(drivers); i++)
        if (!strncasecmp(name, drivers[i], strlen(drivers[i])))
            return name + strlen(drivers[i]);
    return name;
}

static inline __attribute__((always_inline)) void add_hints_as(struct mpi_call *call,
                                                               const char *key, const char *hints)
{
    if (*hints)
        add_text(&call->call, key, hints, MT_KEY);
}

static const char *list_hints(struct mpi_call *call, word info, char hints[HINTS_MAX])
{
    const struct mpi *mpi = call->mpi;
    char key[HINT_MAX + 1], value[HINT_MAX + 1];
    int count = 0, is_set;
    size_t length = 0;

    *hints = '\0';
    if (info && info != mpi->no_info)
        mpi->Info_get_nkeys(info, &count);
    for (int i = 0; i < count; i++) {
        if (mpi->Info_get_nthkey(info, i, key) != MPI_SUCCESS ||
            mpi->Info_get(info, key, HINT_MAX, value, &is_set) != MPI_SUCCESS || !is_set)
            continue;
        value[HINT_MAX] = '\0';
        if (length + strlen(key) + strlen(value) + 3 > HINTS_MAX)
            call->call.tags->truncated = true;
        else
            length += sprintf(hints + length, "%s%s=%s", length ? ";" : "", key, value);
    }
    return hints;
}

/* Not inlined, so that other calls do without its room on the stack. */
__attribute__((noinline)) static void add_hints(struct mpi_call *call, word opened)
{
    char hints[HINTS_MAX];
    word used = 0;

    add_hints_as(call, "hints",
                 list_hints(call, mpi_handle(call->mpi, argument(call, 'i')), hints));
    if (!opened || call->mpi->File_get_info(opened, &used) != MPI_SUCCESS || !used ||
        used == call->mpi->no_info)
        return;
    add_hints_as(call, "hints_used", list_hints(call, used, hints));
    call->mpi->Info_free(&used);
}

static void opened(struct mpi_call *call, const char *path)
{
    const word *result = (const word *)argument(call, 'F');
    word value = result ? *result : 0;
    int amode = argument(call, 'a'), size = 0;

    call->mpi->Comm_size(argument(call, 'c'), &size);
    if (path)
        enter_file(call->mpi, value, path, size,
                   (struct view){0, 1, amode & MPI_MODE_SEQUENTIAL ? UNMAPPABLE : DENSE});
    if (!call->is_recorded)
        return;
    add_number(&call->call, "comm_size", size, MT_KEY);
    add_number(&call->call, "amode", amode, MT_KEY);
    add_hints(call, value);
}

static void viewed(struct mpi_call *call, const struct mpi_file *file)
{
    const struct mpi *mpi = call->mpi;
    const char *datarep = (const char *)argument(call, 'R') ?: "";
    word filetype = argument(call, 'v');
    struct view view = {argument(call, 'D'), mpi_size_of(mpi, argument(call, 'e')), UNMAPPABLE};
    int64_t size = mpi_size_of(mpi, filetype), start = 0, extent = 0, true_start = 0,
            true_extent = 0;

    if (size) {
        mpi->Type_get_extent_x(filetype, &start, &extent);
        mpi->Type_get_true_extent_x(filetype, &true_start, &true_extent);
    }
    /* A sequential file's disp is negative, and other representations have other sizes. */
    if (size && extent > 0 && view.etype_size && view.disp >= 0 && !strcasecmp(datarep, "native"))
        view.kind =
            !start && !true_start && extent == size && true_extent == size ? DENSE : WITH_HOLES;
    if (file)
        enter_file(call->mpi, file->handle.value, file->path, file->comm_size, view);
    if (!call->is_recorded)
        return;
    add_number(&call->call, "disp", view.disp, MT_IGNORE);
    add_number(&call->call, "etype_size", view.etype_size, MT_KEY);
    add_number(&call->call, "filetype_size", size, MT_KEY);
    add_number(&call->call, "filetype_extent", extent, MT_KEY);
    add_text(&call->call, "datarep", datarep, MT_KEY);
}

/* Before the call, in etypes. Negative if it is not known. */
static int64_t position_of(const struct mpi_call *call, const struct mpi_file *file)
{
    int64_t position = -1;

    if (!file || file->view.kind == UNMAPPABLE || (call->row->traits & SHARED) || !has(call, 't'))
        return -1;
    if (has(call, 'o'))
        return argument(call, 'o');
    if (file->view.kind == WITH_HOLES && file->pointer >= 0)
        return file->pointer;
    call->mpi->File_get_position(file->handle.value, &position);
    return position;
}

static int64_t byte_offset(const struct mpi *mpi, const struct mpi_file *file, int64_t position)
{
    int64_t offset = -1;

    if (file->view.kind == DENSE)
        return file->view.disp + position * file->view.etype_size;
    mpi->File_get_byte_offset(file->handle.value, position, &offset);
    return offset;
}

static void add_place(struct mpi_call *call, const struct mpi_file *file, int64_t position,
                      int64_t bytes)
{
    int64_t unit = file->view.etype_size, before_last = (bytes - 1) / unit;
    int64_t first = byte_offset(call->mpi, file, position);
    int64_t last = before_last ? byte_offset(call->mpi, file, position + before_last) : first;

    if (first < 0 || last < first)
        return;
    add_number(&call->call, "offset", first, MT_IGNORE);
    add_number(&call->call, "extent", last - first + bytes - before_last * unit, MT_VALUE);
}

static void add_manner(struct mpi_call *call)
{
    unsigned traits = call->row->traits;

    if (traits & READS)
        add_text(&call->call, "op", "read", MT_KEY);
    else
        add_text(&call->call, "op", "write", MT_KEY);
    if (traits & COLLECTIVE)
        add_text(&call->call, "mode", "collective", MT_KEY);
    else
        add_text(&call->call, "mode", "independent", MT_KEY);
    if (traits & NONBLOCKING)
        add_number(&call->call, "nonblocking", 1, MT_KEY);
}

static bool moves_pointer(const struct mpi_call *call)
{
    return has(call, 'w') || (has(call, 't') && !has(call, 'o') && !(call->row->traits & SHARED));
}

static void moved(struct mpi_call *call, struct mpi_file *file, int64_t position,
                  const struct mpi_status *status)
{
    int64_t bytes = bytes_asked(call),
            read = bytes && status ? mpi_bytes_in(call->mpi, status) : -1;

    /* Requests for nothing may all be one. */
    if (file && bytes && has(call, 'q'))
        io_request_begin(call->mpi, mpi_handle_in(call->mpi, argument(call, 'q'), 0), file->path);
    if (read >= 0 && read < bytes)
        bytes = read;
    else if (file && position >= 0 && moves_pointer(call))
        atomic_store_explicit(&file->pointer, position + bytes / file->view.etype_size,
                              memory_order_relaxed);
    add_number(&call->call, "count", count_of(call), MT_IGNORE);
    add_number(&call->call, "bytes", bytes, MT_VALUE);
    if (file && bytes && position >= 0)
        add_place(call, file, position, bytes);
}

static void succeeded(struct mpi_call *call, struct mpi_file *file)
{
    if (file && (int)argument(call, 'w') == MPI_SEEK_SET)
        file->pointer = argument(call, 'o');
    if (has(call, 'v'))
        viewed(call, file);
    if (file && (call->row->traits & ENDS))
        handle_remove(call->mpi, file->handle.value, file);
    if (has(call, 'z'))
        add_number(&call->call, "size", argument(call, 'z'), MT_IGNORE);
    if (has(call, 'b'))
        add_number(&call->call, "flag", (int)argument(call, 'b'), MT_KEY);
    if (has(call, 'i') && call->is_recorded)
        add_hints(call, 0);
}

word mpi_file_call(struct mpi_call *call)
{
    unsigned traits = call->row->traits;
    const char *name = (const char *)argument(call, 'p');
    const word *closed = traits & ENDS ? (const word *)argument(call, 'F') : NULL;
    char *path = name ? absolute_path(without_driver(name)) : NULL;
    struct mpi_file *file = handle_find(call->mpi, closed ? *closed : argument(call, 'f'));
    bool transfers = call->is_recorded && (traits & (READS | WRITES));
    int64_t position = transfers ? position_of(call, file) : -1;
    const struct mpi_status *status = transfers && (traits & READS) ? status_of(call, 'S') : NULL;

    if (file && moves_pointer(call))
        atomic_store_explicit(&file->pointer, -1, memory_order_relaxed);
    if (path || file)
        add_text(&call->call, DFT_FILE_TAG, path ?: file->path, MT_KEY);

    word result = mpi_run(call);
    bool has_failed = (int)result != MPI_SUCCESS;

    if (file)
        add_number(&call->call, "comm_size", file->comm_size, MT_KEY);
    if (transfers)
        add_manner(call);
    if (!has_failed && (traits & STARTS))
        opened(call, path);
    else if (!has_failed && transfers && has(call, 't'))
        moved(call, file, position, status);
    else if (!has_failed)
        succeeded(call, file);
    add_result(&call->call, (int)result, has_failed);
    if (call->is_recorded)
        call_write(&call->call);
    handle_drop(file);
    free(path);
    return result;
}
