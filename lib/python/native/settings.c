#include "settings.h"

static PyTypeObject *settings_type;
static uint64_t serials;

static struct {
    PyObject *settings, *enable, *category, *initial, *position, *thread, *updates;
} names;

static uint64_t this_thread(void)
{
    return PyThreadState_GetID(PyThreadState_Get());
}

static bool encode(struct dftracer_tags **tags, const struct settings *settings)
{
    return add_dict(tags, settings->initial) && add_dict(tags, settings->position) &&
           add_dict(tags, settings->updates);
}

static struct settings *make(const struct settings *values)
{
    DFT_LOCAL_TAGS(tags);
    bool is_whole = encode(&tags, values);
    size_t size = sizeof(*tags) + tags->size;
    struct settings *made = is_whole ? PyObject_Malloc(sizeof(*made) + size) : NULL;

    if (made) {
        *made = *values;
        made->serial = ++serials;
        PyObject_Init((PyObject *)made, settings_type);
        memcpy(made->tags, tags, size);
        share(made->category), share(made->initial), share(made->position), share(made->updates);
    } else if (is_whole) {
        PyErr_NoMemory();
    }
    dft_tags_free(tags);
    return made;
}

static struct settings *read_anew(PyObject *tracer)
{
    RELEASED PyObject *thread = PyObject_GetAttr(tracer, names.thread);
    RELEASED PyObject *updates = thread ? PyObject_GetAttr(thread, names.updates) : NULL;
    RELEASED PyObject *category = updates ? PyObject_GetAttr(tracer, names.category) : NULL;
    RELEASED PyObject *initial = category ? PyObject_GetAttr(tracer, names.initial) : NULL;
    RELEASED PyObject *position = initial ? PyObject_GetAttr(tracer, names.position) : NULL;
    RELEASED PyObject *enable = position ? PyObject_GetAttr(tracer, names.enable) : NULL;
    int is_enabled = enable ? PyObject_IsTrue(enable) : -1;

    if (is_enabled < 0)
        return NULL;
    return make(&(struct settings){.thread = this_thread(),
                                   .is_enabled = is_enabled,
                                   .category = category,
                                   .initial = initial,
                                   .position = position,
                                   .updates = updates});
}

struct settings *settings_of(PyObject *tracer)
{
    if (PyUnicode_CheckExact(tracer))
        return make(&(struct settings){.is_enabled = true, .category = tracer});

    PyObject *kept = PyObject_GetAttr(tracer, names.settings);
    if (!kept ||
        (Py_TYPE(kept) == settings_type && ((struct settings *)kept)->thread == this_thread()))
        return (struct settings *)kept;
    Py_DECREF(kept);

    RELEASED PyObject *made = (PyObject *)read_anew(tracer);
    if (!made || PyObject_SetAttr(tracer, names.settings, made) < 0)
        return NULL;
    return (struct settings *)share(made);
}

bool copy_tags(struct dftracer_tags **tags, const struct settings *settings)
{
    const struct dftracer_tags *encoded = encoded_tags(settings);
    uint32_t capacity = (*tags)->capacity;

    if (encoded->size > capacity)
        return encode(tags, settings);
    memcpy(*tags, encoded, sizeof(*encoded) + encoded->size);
    (*tags)->capacity = capacity;
    return true;
}

static void free_settings(struct settings *settings)
{
    Py_XDECREF(settings->category);
    Py_XDECREF(settings->initial);
    Py_XDECREF(settings->position);
    Py_XDECREF(settings->updates);
    free_instance(settings, PyObject_Free);
}

static PyType_Spec spec = {
    .name = "dftracer._native.Settings",
    .basicsize = sizeof(struct settings) + sizeof(struct dftracer_tags),
    .flags = Py_TPFLAGS_DEFAULT,
    .slots = (PyType_Slot[]){{Py_tp_dealloc, free_settings}, {0}},
};

bool settings_init(PyObject *module)
{
    settings_type = add_type(module, &spec);
    return settings_type && intern(&names.settings, "_settings") &&
           intern(&names.enable, "_enable") && intern(&names.category, "_cat") &&
           intern(&names.initial, "_initial") && intern(&names.position, "_position") &&
           intern(&names.thread, "_thread") && intern(&names.updates, "updates");
}
