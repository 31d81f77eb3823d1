/* Python's values as the texts and tags of an event. */
#ifndef DFT_PYTHON_TAGS_H
#define DFT_PYTHON_TAGS_H

#include "objects.h"

#include "lib/emit.h"

struct text {
    const char *bytes;
    PyObject *copy; /* holds the bytes, unless the object itself does */
};

static inline void release_text(struct text *text)
{
    Py_XDECREF(text->copy);
}

#define TEXT __attribute__((cleanup(release_text))) struct text

/* Valid while `object` lives. It never leaves an exception: a region must not fail its program. */
struct text text_of(PyObject *object);

/* These replace the tags of the same keys. A pair is (use, value), and a dict maps keys to pairs.
 */
void add_value(struct dftracer_tags **tags, const char *key, PyObject *value, int use);
bool add_pair(struct dftracer_tags **tags, PyObject *key, PyObject *pair);
/* Anything but a dict stands for no tags. */
bool add_dict(struct dftracer_tags **tags, PyObject *dict);

#endif
