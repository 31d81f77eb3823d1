/* What we ask of HDF5. None of it has changed from 1.10, where ids grew to 64 bits, to 2.x. */
#ifndef DFT_WRAPPERS_HDF5_ABI_H
#define DFT_WRAPPERS_HDF5_ABI_H

#include "layer.h"

#include <sys/types.h>

typedef int64_t hid;

#define H5_DEFAULT 0 /* H5P_DEFAULT, H5E_DEFAULT and H5S_ALL */
#define H5S_LAST_SPECIAL 2
#define H5F_ACC_SWMR_READ 0x40
#define H5_RANK_MAX 32

enum { H5I_FILE = 1, H5I_GROUP, H5I_DATATYPE, H5I_DATASPACE, H5I_DATASET };
enum { H5S_SEL_NONE, H5S_SEL_POINTS, H5S_SEL_HYPERSLABS, H5S_SEL_ALL };
enum { H5D_COMPACT, H5D_CONTIGUOUS, H5D_CHUNKED, H5D_VIRTUAL };

#define HDF5_QUERIES(X)                                                              \
    X(int, H5get_libversion, (unsigned *, unsigned *, unsigned *))                   \
    X(ssize_t, H5Eget_num, (hid))                                                    \
    X(hid, H5Eget_current_stack, (void))                                             \
    X(int, H5Eset_current_stack, (hid))                                              \
    X(int, H5Eclear2, (hid))                                                         \
    X(int, H5Eauto_is_v2, (hid, unsigned *))                                         \
    X(int, H5Eget_auto2, (hid, void **, void **))                                    \
    X(int, H5Eset_auto2, (hid, void *, void *))                                      \
    X(int, H5Iis_valid, (hid))                                                       \
    X(int, H5Iget_type, (hid))                                                       \
    X(ssize_t, H5Iget_name, (hid, char *, size_t))                                   \
    X(ssize_t, H5Fget_name, (hid, char *, size_t))                                   \
    X(ssize_t, H5Aget_name, (hid, size_t, char *))                                   \
    X(hid, H5Aget_space, (hid))                                                      \
    X(hid, H5Dget_space, (hid))                                                      \
    X(hid, H5Dget_type, (hid))                                                       \
    X(hid, H5Dget_create_plist, (hid))                                               \
    X(hid, H5Dget_access_plist, (hid))                                               \
    X(int, H5Pget_layout, (hid))                                                     \
    X(int, H5Pget_chunk, (hid, int, uint64_t *))                                     \
    X(int, H5Pget_chunk_cache, (hid, size_t *, size_t *, double *))                  \
    X(int, H5Pget_nfilters, (hid))                                                   \
    X(int, H5Pget_filter2,                                                           \
      (hid, unsigned, unsigned *, size_t *, unsigned *, size_t, char *, unsigned *)) \
    X(int, H5Pclose, (hid))                                                          \
    X(size_t, H5Tget_size, (hid))                                                    \
    X(int, H5Tclose, (hid))                                                          \
    X(int, H5Sget_simple_extent_dims, (hid, uint64_t *, uint64_t *))                 \
    X(int64_t, H5Sget_simple_extent_npoints, (hid))                                  \
    X(int64_t, H5Sget_select_npoints, (hid))                                         \
    X(int, H5Sget_select_bounds, (hid, uint64_t *, uint64_t *))                      \
    X(int, H5Sget_select_type, (hid))                                                \
    X(int, H5Sclose, (hid))

struct hdf5 {
    struct library library;
    bool has_queries;
    _Atomic enum { VERSION_UNREAD, VERSION_KNOWN, VERSION_UNKNOWN } state;
    char version[40];
    int attribute_type;               /* H5I_ATTR */
    _Atomic unsigned renames;         /* after each, any object may have another path */
    _Atomic unsigned unlinks;         /* after each, any object may have no path */
    _Atomic unsigned reshapes;        /* after each, any dataset may have another shape */
    _Atomic unsigned relinks;         /* after each, a name may lead to another object */
    _Atomic bool has_other_writers;   /* it has opened a file for SWMR reading */
    const hid *last_predefined_type;  /* those up to it cannot change. May be NULL */
    _Atomic uint16_t type_sizes[256]; /* of those, by their distance from it; 0 if unread */
#define X(type, name, parameters) type(*name) parameters;
    HDF5_QUERIES(X)
#undef X
    int (*H5Pget_dxpl_mpio)(hid, int *); /* these two may be NULL */
    int (*H5Dget_chunk_storage_size)(hid, const uint64_t *, uint64_t *);
};

static inline bool hdf5_is_parallel(const struct hdf5 *hdf5)
{
    return hdf5->H5Pget_dxpl_mpio;
}

void hdf5_read_library(struct library *library, const struct module *module,
                       const struct module *program);
/* Call it only just before a call of the program's, since it starts the library. */
bool hdf5_is_known(struct hdf5 *hdf5);

/* 0 if HDF5 must be asked, which hdf5_size_of does. */
size_t hdf5_known_size_of(const struct hdf5 *hdf5, hid type);
size_t hdf5_size_of(struct hdf5 *hdf5, hid type);
/* After H5close, ids begin again. */
void hdf5_forget_sizes(struct hdf5 *hdf5);

/* Most of HDF5's functions clear the thread's error stack, and all may print it. Ours must not. */
struct discretion {
    const struct hdf5 *hdf5;
    hid errors;
    bool may_fail;
    void *printer, *printer_data;
};

/* With `may_fail`, HDF5 also prints nothing until the end. */
struct discretion hdf5_begin_queries(const struct hdf5 *hdf5, bool may_fail);
void hdf5_end_queries(const struct discretion *discretion);

#define DISCREETLY(hdf5, may_fail)                                                    \
    struct discretion discretion __attribute__((cleanup(hdf5_end_queries), unused)) = \
        hdf5_begin_queries(hdf5, may_fail)

#endif
