#include "hdf5_transfers.h"

static void add_box(struct call *call, const uint64_t *start, const uint64_t *box, int rank)
{
    char text[DIMENSIONS_ROOM];

    add_text(call, "start", format_dimensions(text, start, rank), MT_IGNORE);
    add_text(call, "box", format_dimensions(text, box, rank), MT_KEY);
}

/* Returns how many elements it selects. */
static int64_t add_whole(struct call *call, const struct object *object)
{
    static const uint64_t origin[H5_RANK_MAX];
    const char *shape = object->tags + object->names_size + object->form.shape_at;
    char text[DIMENSIONS_ROOM];

    add_text(call, "selection", "all", MT_KEY);
    if (object->form.rank > 0) {
        add_text(call, "start", format_dimensions(text, origin, object->form.rank), MT_IGNORE);
        add_text(call, "box", shape + 2 + sizeof("shape"), MT_KEY);
    }
    return object->form.elements;
}

/* Likewise. */
static int64_t add_selection(struct call *call, const struct hdf5 *hdf5,
                             const struct object *object, hid space)
{
    uint64_t start[H5_RANK_MAX], box[H5_RANK_MAX], volume = 1;
    int64_t elements = hdf5->H5Sget_select_npoints(space);
    int rank = object->form.rank;

    if (elements <= 0) {
        add_text(call, "selection", "none", MT_KEY);
        return elements;
    }
    if (elements == object->form.elements && elements == 1)
        return add_whole(call, object);
    /* A space may have another rank than its dataset, so the bounds say how many they are. */
    memset(start, 0xff, (rank > 0 && rank < H5_RANK_MAX ? rank + 1 : H5_RANK_MAX) * sizeof(*start));
    if (hdf5->H5Sget_select_bounds(space, start, box) < 0)
        return elements;
    if (rank <= 0 || start[rank - 1] == UINT64_MAX || (rank < H5_RANK_MAX && ~start[rank]))
        rank = hdf5->H5Sget_simple_extent_dims(space, NULL, NULL);
    for (int i = 0; i < rank; i++) {
        box[i] -= start[i] - 1;
        if (__builtin_mul_overflow(volume, box[i], &volume))
            volume = 0;
    }
    if (volume != (uint64_t)elements)
        add_text(call, "selection",
                 hdf5->H5Sget_select_type(space) == H5S_SEL_POINTS ? "points" : "strided", MT_KEY);
    else if (elements == object->form.elements)
        add_text(call, "selection", "all", MT_KEY);
    else
        add_text(call, "selection", "block", MT_KEY);
    add_box(call, start, box, rank);
    return elements;
}

static void add_mode(struct call *call, const struct hdf5 *hdf5, hid list)
{
    int is_collective = 0;

    if (list != H5_DEFAULT)
        hdf5->H5Pget_dxpl_mpio(list, &is_collective);
    add_text(call, "mode", is_collective ? "collective" : "independent", MT_KEY);
}

/* Returns how many elements it moved, or a negative number. */
static int64_t add_elements(struct call *call, const struct hdf5 *hdf5, const struct object *object,
                            const struct transfer *transfer)
{
    if (object->type != H5I_DATASET)
        return object->form.elements;

    int64_t elements = transfer->file_space == H5_DEFAULT ? add_whole(call, object)
                       : transfer->file_space > H5S_LAST_SPECIAL
                           ? add_selection(call, hdf5, object, transfer->file_space)
                           : -1;

    if (hdf5_is_parallel(hdf5))
        add_mode(call, hdf5, transfer->list);
    return elements < 0 && transfer->memory_space > H5S_LAST_SPECIAL
               ? hdf5->H5Sget_select_npoints(transfer->memory_space)
               : elements;
}

void add_transfer(struct call *call, struct hdf5 *hdf5, const struct object *object,
                  const struct transfer *transfer)
{
    size_t size = hdf5_known_size_of(hdf5, transfer->memory_type);
    bool asks = !size || transfer->file_space || object->form.elements < 0 ||
                (transfer->list && hdf5_is_parallel(hdf5));
    struct discretion discretion = asks ? hdf5_begin_queries(hdf5, false) : (struct discretion){};
    int64_t elements = add_elements(call, hdf5, object, transfer);

    if (elements > 0 && !size)
        size = hdf5_size_of(hdf5, transfer->memory_type);
    hdf5_end_queries(&discretion);
    if (elements < 0)
        return;
    add_number(call, "elements", elements, MT_VALUE);
    add_number(call, "bytes", elements * size, MT_VALUE);
}

void add_stored_size(struct call *call, const struct hdf5 *hdf5, hid dataset, const uint64_t *chunk)
{
    DISCREETLY(hdf5, true);
    uint64_t size;

    if (hdf5->H5Dget_chunk_storage_size &&
        hdf5->H5Dget_chunk_storage_size(dataset, chunk, &size) >= 0)
        add_number(call, "bytes", size, MT_VALUE);
}
