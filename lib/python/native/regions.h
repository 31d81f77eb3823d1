/* Regions that the code which began them holds on to: calls, the passes of a loop, and markers. */
#ifndef DFT_PYTHON_REGIONS_H
#define DFT_PYTHON_REGIONS_H

#include "events.h"

struct region {
    PyObject ob_base;
    PyObject *tracer;    /* a dft_fn, or a string that is the category */
    PyObject *name;      /* None for a stretch that has no event */
    struct level *level; /* NULL once it has ended */
    uint64_t start_ns;
    bool is_call; /* then the tracer's switch counts only at the start */
    struct own_tags own;
};

bool regions_init(PyObject *module);

/* It has not begun, and ending it does nothing. */
struct region *region_new(PyObject *tracer, PyObject *name);
/* `settings` is NULL if nothing records. `tags` are only for the event that is left unfinished. */
bool region_begin(struct region *region, const struct settings *settings, PyObject *tags);

#endif
