/* What is known of an open file, group, dataset or attribute. HDF5 is asked once, and lazily. */
#ifndef DFT_WRAPPERS_HDF5_OBJECTS_H
#define DFT_WRAPPERS_HDF5_OBJECTS_H

#include "call.h"
#include "handles.h"
#include "hdf5_abi.h"

/* A dataset or an attribute. */
struct form {
    int64_t elements; /* negative if unknown */
    int rank;         /* likewise */
    bool may_be_virtual;
    unsigned reshapes; /* the library's, when it was read */
    uint16_t size;     /* of its tags, which follow the names; 0 if it has not been read */
    uint16_t shape_at; /* the tag for its shape is the last */
};

struct object {
    struct handle handle;
    const char *typed_file, *file; /* as HDF5 has it, and absolute; empty if unknown */
    /* To find any other's path, HDF5 would search the file, and other ranks might not join in. */
    bool has_path;
    int type;         /* 0 until it has been named */
    unsigned renames; /* the library's, when it was */
    unsigned unlinks; /* likewise */
    uint16_t names_size;
    struct form form;
    uint64_t route; /* a hash of how it was opened, under which it is remembered; or 0 */
    char tags[];
};

/* These give a reference, or NULL. Those that take an object take over its reference. */

/* For an id that has just been opened, from a `parent` or else by a `path`. HDF5 is not asked. */
struct object *object_opened(struct hdf5 *hdf5, hid id, const struct object *parent,
                             const char *path, bool has_path);
/* The same for one opened by that link, which may be known from the last time. */
struct object *object_opened_by_link(struct hdf5 *hdf5, hid id, const struct object *parent,
                                     const char *link, hid access_list);
/* With its names. `id` may be anything, and `object` NULL. */
struct object *object_named(struct hdf5 *hdf5, hid id, struct object *object);
/*
 * With its form too. Asking for a dataset's layout looks at its header, which a parallel HDF5 may
 * do by a broadcast that the other ranks would never join. Only the open has just paid for that.
 */
struct object *object_with_form(struct hdf5 *hdf5, struct object *object, bool is_just_opened);

static inline void add_names(struct call *call, const struct object *object)
{
    if (object)
        call_add_tags(call, object->tags, object->names_size);
}

static inline void add_form(struct call *call, const struct object *object)
{
    if (object)
        call_add_tags(call, object->tags + object->names_size, object->form.size);
}

#define DIMENSIONS_ROOM (H5_RANK_MAX * 21 + 1)

/* As "100x64". */
const char *format_dimensions(char text[DIMENSIONS_ROOM], const uint64_t *sizes, int rank);

#endif
