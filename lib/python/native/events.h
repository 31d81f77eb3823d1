/* A region's way into the trace, with the tags that its dft_fn has for this thread. */
#ifndef DFT_PYTHON_EVENTS_H
#define DFT_PYTHON_EVENTS_H

#include "levels.h"
#include "settings.h"

/* The four standard tags, from the attributes of `self` and from the arguments. */
#define OWN_TAGS_MAX 8

/* The tags of one call. An update that was made since `updates` beats them. */
struct own_tags {
    PyObject *updates;
    int count;
    struct own_tag {
        PyObject *key;
        PyObject *value; /* a number, or a pair */
    } tags[OWN_TAGS_MAX];
};

struct event {
    PyObject *name;
    struct level *level;
    uint64_t start_ns;
    const struct settings *settings;
    const struct own_tags *own; /* may be NULL, as may `last` */
    PyObject *last;             /* a dict that beats every other tag */
};

/* Both give false with an exception. They may run Python, and so other threads. */

/* From now on the event is written as unfinished if the process or the recording ends first. */
bool show_event(const struct event *event);
bool write_event(const struct event *event, uint64_t end_ns);

#endif
