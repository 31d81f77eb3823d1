#include "calls.h"

#include "builtins.h"
#include "regions.h"

/* As STANDARD_TAGS in _tags.py. */
enum source { EPOCH, STEP, IMAGE_IDX, IMAGE_SIZE, SELF };

static PyObject *keys[SELF];
static struct builtin get_attribute;

/* Takes over the reference to `value`. */
static void keep(struct own_tags *own, PyObject *key, PyObject *value)
{
    if (own->count < OWN_TAGS_MAX)
        own->tags[own->count++] = (struct own_tag){share(key), value};
    else
        Py_DECREF(value);
}

/* `convert` is add_standard_tag, which knows what to do with all but the plainest values. */
static bool add_standard(struct own_tags *own, enum source source, PyObject *value,
                         PyObject *convert)
{
    if (source == IMAGE_SIZE ? PyFloat_CheckExact(value) : PyLong_CheckExact(value)) {
        keep(own, keys[source], share(value));
        return true;
    }
    if (value == Py_None || PyCallable_Check(value))
        return true;
    if (PyLong_CheckExact(value)) {
        PyObject *size = PyNumber_Float(value);

        if (size)
            keep(own, keys[source], size);
        return size || forgive_error();
    }

    RELEASED PyObject *tags = PyDict_New();
    RELEASED PyObject *done =
        tags ? PyObject_CallFunctionObjArgs(convert, tags, keys[source], value, NULL) : NULL;
    PyObject *key, *pair;

    if (done && PyDict_Next(tags, &(Py_ssize_t){0}, &key, &pair))
        keep(own, key, share(pair));
    return done;
}

static bool add_attributes(struct own_tags *own, PyObject *self, PyObject *convert)
{
    for (enum source source = EPOCH; source < SELF; source++) {
        /* With a default, getattr makes no exception for an attribute that is missing. */
        RELEASED PyObject *value = call_builtin(&get_attribute, self, keys[source], Py_None);

        if (!(value ? add_standard(own, source, value, convert) : forgive_error()))
            return false;
    }
    return true;
}

/* begin_call((tracer, name, sources, convert), *values): a byte of `sources` is an enum source. */
static PyObject *begin_call(PyObject *Py_UNUSED(module), PyObject *const *arguments,
                            Py_ssize_t count)
{
    PyObject *convert = has_arguments(count, 1) ? PyTuple_GetItem(arguments[0], 3) : NULL;
    const char *sources = convert ? PyBytes_AsString(PyTuple_GetItem(arguments[0], 2)) : NULL;

    if (!sources)
        return NULL;

    struct region *call =
        region_new(PyTuple_GetItem(arguments[0], 0), PyTuple_GetItem(arguments[0], 1));
    RELEASED PyObject *result = (PyObject *)call;
    SETTINGS *settings = call ? settings_of(call->tracer) : NULL;

    if (!settings)
        return NULL;
    if (!settings->is_enabled)
        return share(result);
    call->is_call = true;
    call->own.updates = share(settings->updates);
    for (Py_ssize_t at = 1; at < count; at++) {
        enum source source = (unsigned char)sources[at - 1];

        if (!(source < SELF ? add_standard(&call->own, source, arguments[at], convert)
                            : add_attributes(&call->own, arguments[at], convert)))
            return NULL;
    }
    return region_begin(call, settings, NULL) ? share(result) : NULL;
}

static PyMethodDef functions[] = {
    {"begin_call", FASTCALL_METHOD(begin_call), "Begins the region of a decorated call."},
    {0},
};

bool calls_init(PyObject *module)
{
    RELEASED PyObject *builtins = PyImport_ImportModule("builtins");

    return find_builtin(&get_attribute, builtins, "getattr") && intern(&keys[EPOCH], "epoch") &&
           intern(&keys[STEP], "step") && intern(&keys[IMAGE_IDX], "image_idx") &&
           intern(&keys[IMAGE_SIZE], "image_size") && PyModule_AddFunctions(module, functions) == 0;
}
