/*
 * The HDF5 functions that are wrapped. A row is the name, the cat, the traits of hdf5.c, and a
 * letter for each parameter. An ASYNC row also has the form whose name ends in _async.
 *
 *   i the id that it works on    p path of a file    a its flags    n name of a link or attribute
 *   t memory type    m memory space    f file space    x transfer list    z size    - anything else
 *   l access list of an open by name, whose outcome is remembered
 *   o offset of a chunk    b buffer, which may be NULL    k how many datasets, whose ids are in
 * arrays
 */
/* clang-format off */
ASYNC(H5Fcreate,        h5f, OPENS | RELINKS,   "pa--")
ASYNC(H5Fopen,          h5f, OPENS | RELINKS,   "pa-")
ASYNC(H5Freopen,        h5f, OPENS,             "i")
ASYNC(H5Fflush,         h5f, 0,                 "i-")
ASYNC(H5Fclose,         h5f, CLOSES,            "i")

ROW(H5Dcreate1,         h5d, OPENS | CREATES,   "in---")
ROW(H5Dcreate2,         h5d, OPENS | CREATES,   "in-----")
ONLY_ASYNC(H5Dcreate,   h5d, OPENS | CREATES,   "in-----")
ROW(H5Dcreate_anon,     h5d, OPENS | CREATES | UNNAMED, "i----")
ROW(H5Dopen1,           h5d, OPENS,             "in")
ROW(H5Dopen2,           h5d, OPENS,             "inl")
ONLY_ASYNC(H5Dopen,     h5d, OPENS,             "in-")
ASYNC(H5Dclose,         h5d, CLOSES,            "i")
ASYNC(H5Dread,          h5d, READS,             "itmfx-")
ASYNC(H5Dwrite,         h5d, WRITES,            "itmfx-")
ASYNC(H5Dread_multi,    h5d, READS,             "kitmfx-")
ASYNC(H5Dwrite_multi,   h5d, WRITES,            "kitmfx-")
ROW(H5Dread_chunk,      h5d, READS | CHUNK,     "i-o--")
ROW(H5Dread_chunk1,     h5d, READS | CHUNK,     "i-o--")
ROW(H5Dread_chunk2,     h5d, READS | CHUNK,     "i-o-b-")
ROW(H5Dwrite_chunk,     h5d, WRITES | CHUNK,    "i--oz-")
ASYNC(H5Dset_extent,    h5d, RESHAPES,          "i-")
ROW(H5Drefresh,         h5d, RESHAPES,          "i")
ROW(H5Dflush,           h5d, 0,                 "i")

ROW(H5Acreate1,         h5a, OPENS,             "in---")
ROW(H5Acreate2,         h5a, OPENS,             "in----")
ONLY_ASYNC(H5Acreate,   h5a, OPENS,             "in----")
ASYNC(H5Acreate_by_name, h5a, OPENS,            "i-n-----")
ASYNC(H5Aopen,          h5a, OPENS,             "in-")
ASYNC(H5Aopen_by_name,  h5a, OPENS,             "i-n--")
ASYNC(H5Aopen_by_idx,   h5a, OPENS,             "i------")
ROW(H5Aopen_name,       h5a, OPENS,             "in")
ROW(H5Aopen_idx,        h5a, OPENS,             "i-")
ASYNC(H5Aread,          h5a, READS,             "it-")
ASYNC(H5Awrite,         h5a, WRITES,            "it-")
ASYNC(H5Aclose,         h5a, CLOSES,            "i")
ROW(H5Adelete,          h5a, 0,                 "in")

ROW(H5Gcreate1,         h5g, OPENS,             "in-")
ROW(H5Gcreate2,         h5g, OPENS,             "in---")
ONLY_ASYNC(H5Gcreate,   h5g, OPENS,             "in---")
ROW(H5Gopen1,           h5g, OPENS,             "in")
ROW(H5Gopen2,           h5g, OPENS,             "inl")
ONLY_ASYNC(H5Gopen,     h5g, OPENS,             "in-")
ASYNC(H5Gclose,         h5g, CLOSES,            "i")
ROW(H5Gmove,            h5g, RENAMES,           "in-")
ROW(H5Gmove2,           h5g, RENAMES,           "in--")
ROW(H5Lmove,            h5l, RENAMES,           "in----")
ROW(H5Gunlink,          h5g, RELINKS,           "in")
ROW(H5Ldelete,          h5l, RELINKS,           "in-")
ROW(H5Ldelete_by_idx,   h5l, RELINKS,           "in----")
ROW(H5Fmount,           h5f, RENAMES,           "in--")
ROW(H5Funmount,         h5f, RENAMES,           "in")

ASYNC(H5Oopen,          h5o, OPENS,             "inl")
ASYNC(H5Oopen_by_idx,   h5o, OPENS,             "i-----")
ROW(H5Oopen_by_addr,    h5o, OPENS | UNNAMED,   "i-")
ROW(H5Oopen_by_token,   h5o, OPENS | UNNAMED,   "i--")
ROW(H5Olink,            h5o, NAMES,             "i----")
ROW(H5Ocopy,            h5o, 0,                 "in----")
ROW(H5Orefresh,         h5o, RESHAPES,          "i")
ASYNC(H5Oclose,         h5o, CLOSES,            "i")
ROW(H5Rdereference1,    h5r, OPENS | UNNAMED,   "i--")
ROW(H5Rdereference2,    h5r, OPENS | UNNAMED,   "i---")

/* h5py closes everything with this. */
ROW(H5Idec_ref,         h5i, CLOSES | COUNTS_DOWN, "i")
ROW(H5Iget_file_id,     h5i, OPENS | SILENT,    "i")
ROW(H5Topen2,           h5t, OPENS | SILENT,    "i--")
ROW(H5close,            h5,  FORGETS | SILENT,  "")
/* Nearly every use of a copy begins with one of these, which is when rebind.h has its chance. */
ROW(H5open,             h5,  SILENT,            "")
ROW(H5check_version,    h5,  SILENT,            "---")
/* clang-format on */
