/* The tags of a read or a write that has succeeded. */
#ifndef DFT_WRAPPERS_HDF5_TRANSFERS_H
#define DFT_WRAPPERS_HDF5_TRANSFERS_H

#include "hdf5_objects.h"

struct transfer {
    hid memory_type, memory_space, file_space, list;
};

/* The object has its form. */
void add_transfer(struct call *call, struct hdf5 *hdf5, const struct object *object,
                  const struct transfer *transfer);
void add_stored_size(struct call *call, const struct hdf5 *hdf5, hid dataset,
                     const uint64_t *chunk);

#endif
