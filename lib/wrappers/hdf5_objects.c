#include "hdf5_objects.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#define NAME_MAX_SIZE 1024 /* of a path in a file */
#define ROUTES 1024
#define FILTERS_MAX 32
#define UNNAMED_PATH "(unnamed)"

static const struct {
    int id;
    const char *name;
} filter_names[] = {{1, "deflate"},   {2, "shuffle"},     {3, "fletcher32"},     {4, "szip"},
                    {5, "nbit"},      {6, "scaleoffset"}, {307, "bzip2"},        {32000, "lzf"},
                    {32001, "blosc"}, {32004, "lz4"},     {32008, "bitshuffle"}, {32013, "zfp"},
                    {32015, "zstd"},  {32026, "blosc2"}};

const char *format_dimensions(char text[DIMENSIONS_ROOM], const uint64_t *sizes, int rank)
{
    char *at = text + DIMENSIONS_ROOM - 1;

    *at = '\0';
    for (int i = rank - 1; i >= 0; i--) {
        uint64_t size = sizes[i];

        do
            *--at = '0' + size % 10;
        while (size /= 10);
        if (i)
            *--at = 'x';
    }
    return at;
}

/* A copy of `model` with these tags, in its place. */
static struct object *enter(const void *owner, hid id, const struct object *model, const char *tags)
{
    size_t tags_size = model->names_size + model->form.size;
    size_t typed_size = strlen(model->typed_file) + 1, file_size = strlen(model->file) + 1;
    struct object *object = malloc(sizeof(*object) + tags_size + typed_size + file_size);

    if (!object) {
        handle_remove(owner, id, NULL);
        return NULL;
    }
    *object = *model;
    char *typed = mempcpy(object->tags, tags, tags_size);

    object->typed_file = memcpy(typed, model->typed_file, typed_size);
    object->file = memcpy(typed + typed_size, model->file, file_size);
    handle_enter(&object->handle, owner, id);
    return object;
}

struct object *object_opened(struct hdf5 *hdf5, hid id, const struct object *parent,
                             const char *path, bool has_path)
{
    char *absolute = path ? absolute_path(path) : NULL;
    struct object model = {.typed_file = absolute ? path
                                         : parent ? parent->typed_file
                                                  : "",
                           .file = absolute
                                       ?: parent ? parent->file
                                                 : "",
                           .has_path = has_path};
    struct object *object = enter(hdf5, id, &model, "");

    free(absolute);
    return object;
}

/* Loaders open a dataset again for each sample, and asking HDF5 costs more than that does. */
static const void *owner_of_routes(const struct hdf5 *hdf5)
{
    return (const void *)&hdf5->relinks;
}

static uint64_t mix(uint64_t hash, const void *bytes, size_t size)
{
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t next = size;

        if (size - at >= sizeof(next))
            memcpy(&next, (const char *)bytes + at, sizeof(next));
        else
            for (size_t i = at; i < size; i++)
                next = next << 8 | ((const uint8_t *)bytes)[i];
        __uint128_t product = (__uint128_t)(hash ^ next) * 0x9e3779b97f4a7c15;

        hash = product ^ product >> 64;
    }
    return hash;
}

struct object *object_opened_by_link(struct hdf5 *hdf5, hid id, const struct object *parent,
                                     const char *link, hid access_list)
{
    const uint64_t state[] = {hdf5->relinks, hdf5->renames, access_list, parent->names_size};
    uint64_t route = mix(mix(mix(1, state, sizeof(state)), parent->tags, parent->names_size), link,
                         strlen(link));
    struct object *known = handle_find(owner_of_routes(hdf5), route % ROUTES);
    struct object model = {
        .typed_file = parent->typed_file, .file = parent->file, .has_path = true, .route = route};
    struct object *object = known && known->route == route ? enter(hdf5, id, known, known->tags)
                                                           : enter(hdf5, id, &model, "");

    handle_drop(known);
    return object;
}

/* Only its tags are used. */
static void begin_tags(struct call *draft)
{
    draft->tags = dft_tags_at(draft->tag_room, sizeof(draft->tag_room));
}

static struct object *replace(struct hdf5 *hdf5, hid id, struct object *old,
                              const struct object *model, struct call *draft)
{
    struct object *object = enter(hdf5, id, model, draft->tags->bytes);

    if (model->route)
        handle_drop(enter(owner_of_routes(hdf5), model->route % ROUTES, model, draft->tags->bytes));
    dft_tags_free(draft->tags);
    handle_drop(old);
    return object;
}

/* HDF5 cuts a name to the room that it is given, and says how long it was. */
static bool add_name(struct call *draft, const char *key, char *name, ssize_t length)
{
    if (length >= NAME_MAX_SIZE)
        memcpy(name + NAME_MAX_SIZE - sizeof("..."), "...", sizeof("..."));
    add_text(draft, key, length > 0 ? name : UNNAMED_PATH, MT_KEY);
    return length > 0;
}

static void add_path(struct hdf5 *hdf5, hid id, struct object *model, struct call *draft)
{
    char name[NAME_MAX_SIZE];
    ssize_t length = model->has_path ? hdf5->H5Iget_name(id, name, sizeof(name)) : 0;

    model->has_path =
        add_name(draft, model->type == H5I_DATASET ? "dataset" : "object", name, length);
    if (model->type == hdf5->attribute_type)
        add_name(draft, "attribute", name, hdf5->H5Aget_name(id, sizeof(name), name));
}

/* One rank may use a dataset alone, and HDF5 searches the file for one that has lost its link. */
static bool may_hang_on_path(const struct hdf5 *hdf5, const struct object *object)
{
    return hdf5_is_parallel(hdf5) && object->type == H5I_DATASET &&
           object->unlinks != hdf5->unlinks;
}

__attribute__((noinline)) static struct object *read_names(struct hdf5 *hdf5, hid id,
                                                           struct object *old)
{
    DISCREETLY(hdf5, true);
    struct object model = {.typed_file = old ? old->typed_file : "",
                           .file = old ? old->file : "",
                           .has_path = old && old->has_path && !may_hang_on_path(hdf5, old),
                           .type = hdf5->H5Iis_valid(id) > 0 ? hdf5->H5Iget_type(id) : 0,
                           .renames = hdf5->renames,
                           .unlinks = hdf5->unlinks,
                           .route = old && !old->type ? old->route : 0};
    char typed[PATH_MAX], *absolute = NULL;
    struct call draft;

    if (model.type <= 0 || model.type == H5I_DATASPACE || model.type > hdf5->attribute_type) {
        handle_drop(old);
        return NULL;
    }
    ssize_t length = hdf5->H5Fget_name(id, typed, sizeof(typed));

    /* An external link may have led to another file. */
    if (length > 0 && length < PATH_MAX && strcmp(typed, model.typed_file) != 0) {
        model.route = 0;
        model.typed_file = typed;
        model.file = (absolute = absolute_path(typed)) ?: "";
    }
    begin_tags(&draft);
    if (*model.file)
        add_text(&draft, DFT_FILE_TAG, model.file, MT_KEY);
    if (model.type == H5I_FILE)
        model.has_path = true;
    else
        add_path(hdf5, id, &model, &draft);
    model.names_size = draft.tags->size;
    add_form(&draft, old);
    if (old && !draft.tags->truncated)
        model.form = old->form;

    struct object *object = replace(hdf5, id, old, &model, &draft);

    free(absolute);
    return object;
}

struct object *object_named(struct hdf5 *hdf5, hid id, struct object *object)
{
    return object && object->type && object->renames == hdf5->renames
               ? object
               : read_names(hdf5, id, object);
}

static void add_filters(const struct hdf5 *hdf5, hid list, struct call *draft)
{
    char text[FILTERS_MAX * 12 + 1] = "", *end = text;
    int count = hdf5->H5Pget_nfilters(list);

    for (int i = 0; i < count && i < FILTERS_MAX; i++) {
        int id = hdf5->H5Pget_filter2(list, i, &(unsigned){0}, &(size_t){0}, NULL, 0, NULL, NULL);
        size_t known = 0;

        while (known < COUNT_OF(filter_names) && filter_names[known].id != id)
            known++;
        end += known < COUNT_OF(filter_names) ? sprintf(end, ",%s", filter_names[known].name)
                                              : sprintf(end, ",%d", id);
    }
    if (*text)
        add_text(draft, "filters", text + 1, MT_KEY);
}

static void add_chunking(const struct hdf5 *hdf5, hid id, hid list, struct call *draft)
{
    uint64_t sizes[H5_RANK_MAX];
    char text[DIMENSIONS_ROOM];
    int rank = hdf5->H5Pget_chunk(list, H5_RANK_MAX, sizes);
    hid access = hdf5->H5Dget_access_plist(id);
    size_t cache;

    if (rank > 0)
        add_text(draft, "chunk", format_dimensions(text, sizes, rank), MT_KEY);
    if (access > 0 && hdf5->H5Pget_chunk_cache(access, NULL, &cache, NULL) >= 0)
        add_number(draft, "chunk_cache", cache, MT_KEY);
    if (access > 0)
        hdf5->H5Pclose(access);
    add_filters(hdf5, list, draft);
}

/* Returns the layout, or -1. */
static int add_storage(const struct hdf5 *hdf5, hid id, bool may_use_header, struct call *draft)
{
    static const char *const layouts[] = {"compact", "contiguous", "chunked", "virtual"};
    hid type = hdf5->H5Dget_type(id), list = may_use_header ? hdf5->H5Dget_create_plist(id) : 0;
    int layout = list > 0 ? hdf5->H5Pget_layout(list) : -1;

    if (type > 0) {
        add_number(draft, "type_size", hdf5->H5Tget_size(type), MT_KEY);
        hdf5->H5Tclose(type);
    }
    if (layout >= 0 && layout <= H5D_VIRTUAL)
        add_text(draft, "layout", layouts[layout], MT_KEY);
    if (layout == H5D_CHUNKED)
        add_chunking(hdf5, id, list, draft);
    if (list > 0)
        hdf5->H5Pclose(list);
    return layout;
}

static void add_shape(const struct hdf5 *hdf5, hid space, struct form *form, struct call *draft)
{
    uint64_t sizes[H5_RANK_MAX];
    char text[DIMENSIONS_ROOM];

    if (space <= 0)
        return;
    form->rank = hdf5->H5Sget_simple_extent_dims(space, sizes, NULL);
    form->elements = hdf5->H5Sget_simple_extent_npoints(space);
    if (form->rank >= 0)
        add_text(draft, "shape", format_dimensions(text, sizes, form->rank), MT_KEY);
    hdf5->H5Sclose(space);
}

__attribute__((noinline)) static struct object *read_form(struct hdf5 *hdf5, struct object *old,
                                                          bool may_use_header)
{
    DISCREETLY(hdf5, true);
    struct object model = *old;
    struct form *form = &model.form;
    hid id = old->handle.value;
    struct call draft;

    begin_tags(&draft);
    call_add_tags(&draft, old->tags, old->names_size + old->form.shape_at);
    if (!form->size && model.type == H5I_DATASET)
        form->may_be_virtual =
            add_storage(hdf5, id, may_use_header, &draft) == H5D_VIRTUAL || !may_use_header;
    form->reshapes = hdf5->reshapes;
    form->elements = form->rank = -1;
    form->shape_at = draft.tags->size - model.names_size;
    /* Asking for a virtual dataset's shape would open its sources, and might make it grow. */
    if (!form->may_be_virtual)
        add_shape(hdf5, model.type == H5I_DATASET ? hdf5->H5Dget_space(id) : hdf5->H5Aget_space(id),
                  form, &draft);
    form->size = draft.tags->size - model.names_size;
    if (draft.tags->truncated) {
        dft_tags_free(draft.tags);
        return old;
    }
    return replace(hdf5, id, old, &model, &draft);
}

struct object *object_with_form(struct hdf5 *hdf5, struct object *object, bool is_just_opened)
{
    if (!object || (object->form.size && object->form.reshapes == hdf5->reshapes))
        return object;
    return read_form(hdf5, object, is_just_opened || !hdf5_is_parallel(hdf5));
}
