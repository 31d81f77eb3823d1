/*
 * How the wrappers of MPI and HDF5 report to the daemon. Each record travels as a region, and its
 * `level` says what it is. A call's first tag is DFT_FILE_TAG if it has a file: an absolute path.
 */
#ifndef DFT_WRAPPED_CALLS_H
#define DFT_WRAPPED_CALLS_H

enum dft_wrapped_layer { DFT_WRAPPED_MPI, DFT_WRAPPED_HDF5, DFT_WRAPPED_LAYERS };

enum dft_wrapped_form {
    DFT_FORM_CALL,
    DFT_FORM_OPENING, /* a call that may have opened its file by that path */
    DFT_FORM_SUM,     /* its tags are those of enum dft_sum_figure, in that order */
    DFT_FORM_LOADED,  /* the wrappers are in this program */
    DFT_FORM_WRAPPED,
    DFT_FORM_UNWRAPPED,
    DFT_FORM_RANK, /* its name is the rank */
};

enum dft_sum_figure {
    DFT_SUM_CALLS,
    DFT_SUM_NS,
    DFT_SUM_LEAST_NS,
    DFT_SUM_MOST_NS,
    DFT_SUM_BYTES, /* negative if these calls have none */
    DFT_SUM_SPAN_NS,
    DFT_SUM_FIGURES
};

#define DFT_FILE_TAG "file"

/* No region is nested that deep. `slot` keeps a thread's open records apart in the ring. */
#define DFT_WRAPPED_LEVEL(layer, form, slot) (0xdf7c0000u | (layer) << 12 | (form) << 8 | (slot))
#define DFT_IS_WRAPPED(level) ((level) >> 16 == 0xdf7c)
#define DFT_LAYER_OF(level) ((level) >> 12 & 15)
#define DFT_FORM_OF(level) ((level) >> 8 & 15)

#endif
