/*
 * What a dft_fn holds for one thread, with its tags encoded. It is kept in the attribute
 * `_settings` until another thread comes, or the dft_fn changes and sets that to None.
 */
#ifndef DFT_PYTHON_SETTINGS_H
#define DFT_PYTHON_SETTINGS_H

#include "tags.h"

struct settings {
    PyObject ob_base;
    uint64_t serial;
    uint64_t thread;
    bool is_enabled;
    PyObject *category;
    PyObject *initial, *position, *updates; /* dicts that never change */
    _Alignas(struct dftracer_tags) char tags[];
};

static inline void release_settings(struct settings **settings)
{
    Py_XDECREF((PyObject *)*settings);
}

#define SETTINGS __attribute__((cleanup(release_settings))) struct settings

bool settings_init(PyObject *module);

/* `tracer` is a dft_fn, or a string that is the category. This may run Python, and so other
 * threads. */
struct settings *settings_of(PyObject *tracer);

static inline const struct dftracer_tags *encoded_tags(const struct settings *settings)
{
    return (const struct dftracer_tags *)settings->tags;
}

/* `tags` has none yet. */
bool copy_tags(struct dftracer_tags **tags, const struct settings *settings);

#endif
