/* dftracer._native: the clock and the probe, for any CPython from 3.9 on. */
#define Py_LIMITED_API 0x03090000
#include <Python.h>

#include "lib/emit.h"
#include "lib/protocol/switches.h"
#include "lib/session.h"

/*
 * CPython calls these fastest, which counts in every decorated call. The limited API names the flag
 * from 3.10 on, and 3.9 has it with the same value.
 */
#define FASTCALL 0x0080
#define FASTCALL_METHOD(function) (PyCFunction)(void (*)(void)) function, FASTCALL
#define IGNORED_ARGUMENTS PyObject *const *Py_UNUSED(arguments), Py_ssize_t Py_UNUSED(count)

/* Py_RETURN_NONE in the headers of 3.12 takes no reference, which would crash an older Python. */
static PyObject *share(PyObject *object)
{
    Py_INCREF(object);
    return object;
}

static void release(PyObject **object)
{
    Py_XDECREF(*object);
}

#define RELEASED __attribute__((cleanup(release)))

/* Returns new bytes, and never leaves an exception: a region must not fail its program. */
static PyObject *encode(PyObject *object)
{
    RELEASED PyObject *converted = PyUnicode_Check(object) ? NULL : PyObject_Str(object);
    PyObject *text = PyUnicode_Check(object) ? object : converted;
    PyObject *bytes = text ? PyUnicode_AsUTF8String(text) : NULL;
    /* First the bytes that os.fsdecode stood for, then any other lone surrogate. */
    static const char *const handlers[] = {"surrogateescape", "backslashreplace"};

    for (size_t i = 0; i < 2 && text && !bytes; i++) {
        PyErr_Clear();
        bytes = PyUnicode_AsEncodedString(text, "utf-8", handlers[i]);
    }
    /* A NUL would end the string early. */
    if (bytes && strlen(PyBytes_AsString(bytes)) != (size_t)PyBytes_Size(bytes)) {
        RELEASED PyObject *whole = bytes;

        bytes = PyObject_CallMethod(whole, "replace", "cy", 0, "\\x00");
    }
    if (!bytes)
        PyErr_Clear();
    return bytes;
}

static const char *chars(PyObject *bytes)
{
    return bytes ? PyBytes_AsString(bytes) : "?";
}

static struct dftracer_tags *add_tag(struct dftracer_tags *tags, const char *key, PyObject *value,
                                     int use)
{
    if (PyLong_Check(value)) {
        int overflow;
        long long number = PyLong_AsLongLongAndOverflow(value, &overflow);

        if (!overflow)
            return dft_tag_int(tags, key, number, use);
    } else if (PyFloat_Check(value)) {
        return dft_tag_float(tags, key, PyFloat_AsDouble(value), use);
    }

    RELEASED PyObject *text = encode(value);
    return dft_tag_string(tags, key, chars(text), use);
}

/* `dict` maps each key to (use, value). */
static PyObject *emit_with_tags(struct dft_event event, PyObject *dict)
{
    struct dftracer_tags *tags = NULL;
    PyObject *key, *pair;

    for (Py_ssize_t position = 0; PyDict_Next(dict, &position, &key, &pair);) {
        PyObject *value = PyTuple_GetItem(pair, 1);
        long use = value ? PyLong_AsLong(PyTuple_GetItem(pair, 0)) : -1;

        if (!value || (use == -1 && PyErr_Occurred())) {
            dft_tags_free(tags);
            return NULL;
        }
        RELEASED PyObject *key_bytes = encode(key);
        tags = add_tag(tags, chars(key_bytes), value, (int)use);
    }
    event.tags = tags;
    dft_emit(&event);
    dft_tags_free(tags);
    return share(Py_None);
}

static PyObject *emit(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *name, *category, *tags;
    unsigned long long start, end;
    unsigned level;

    if (!PyArg_ParseTuple(arguments, "OOKKIO!", &name, &category, &start, &end, &level,
                          &PyDict_Type, &tags))
        return NULL;

    RELEASED PyObject *name_bytes = encode(name);
    RELEASED PyObject *category_bytes = encode(category);
    return emit_with_tags((struct dft_event){.kind = DFTRACER_PROBE_REGION,
                                             .name = chars(name_bytes),
                                             .category = chars(category_bytes),
                                             .start_ns = start,
                                             .end_ns = end,
                                             .level = level},
                          tags);
}

static PyObject *emit_metadata(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *key, *value;

    if (!PyArg_ParseTuple(arguments, "OO", &key, &value))
        return NULL;

    RELEASED PyObject *key_bytes = encode(key);
    RELEASED PyObject *value_bytes = encode(value);
    dft_emit_metadata(chars(key_bytes), chars(value_bytes));
    return share(Py_None);
}

static struct dft_event instant(enum dftracer_probe_kind kind, const char *name)
{
    uint64_t now = dft_now_ns();

    return (struct dft_event){.kind = kind, .name = name, .start_ns = now, .end_ns = now};
}

static PyObject *emit_app_metadata(PyObject *Py_UNUSED(module), PyObject *tags)
{
    return emit_with_tags(instant(DFTRACER_PROBE_APP_METADATA, ""), tags);
}

static PyObject *mark_used(PyObject *Py_UNUSED(module), PyObject *name)
{
    RELEASED PyObject *name_bytes = encode(name);
    struct dft_event event = instant(DFTRACER_PROBE_MARK_USED, chars(name_bytes));

    dft_emit(&event);
    return share(Py_None);
}

static PyObject *recording(PyObject *Py_UNUSED(module), IGNORED_ARGUMENTS)
{
    return share(dft_recording() ? Py_True : Py_False);
}

static PyObject *compiling(PyObject *Py_UNUSED(module), IGNORED_ARGUMENTS)
{
    return share(Py_False);
}

static PyObject *now(PyObject *Py_UNUSED(module), IGNORED_ARGUMENTS)
{
    return PyLong_FromUnsignedLongLong(dft_now_ns());
}

static PyObject *is_on(PyObject *Py_UNUSED(module), PyObject *value)
{
    const char *text = PyBytes_AsString(value);
    bool on;

    return text ? PyBool_FromLong(dft_parse_switch(text, &on) == 0 && on) : NULL;
}

static PyObject *initialize(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *log, *data_dirs;
    int with_io;

    if (!PyArg_ParseTuple(arguments, "yyp", &log, &data_dirs, &with_io))
        return NULL;

    PyThreadState *thread = PyEval_SaveThread();
    dft_session_init(DFT_LAYER_REGIONS | (with_io ? DFT_LAYER_IO : 0), log, data_dirs);
    PyEval_RestoreThread(thread);
    return share(Py_None);
}

static PyObject *finalize(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
    PyThreadState *thread = PyEval_SaveThread();

    dft_session_finalize();
    PyEval_RestoreThread(thread);
    return share(Py_None);
}

static PyMethodDef methods[] = {
    {"recording", FASTCALL_METHOD(recording), "recording()\n--\n\nFalse where Dynamo traces it."},
    {"compiling", FASTCALL_METHOD(compiling),
     "compiling()\n--\n\nTrue only where Dynamo traces it."},
    {"now", FASTCALL_METHOD(now), "CLOCK_MONOTONIC in nanoseconds."},
    {"emit", emit, METH_VARARGS, "Records a finished region."},
    {"emit_metadata", emit_metadata, METH_VARARGS, "Records a key and a value."},
    {"emit_app_metadata", emit_app_metadata, METH_O, "Adds tags to the end event."},
    {"mark_used", mark_used, METH_O, "Adds a name to the end event."},
    {"is_on", is_on, METH_O, "Whether a setting's value means on."},
    {"initialize", initialize, METH_VARARGS, "Asks to be recorded."},
    {"finalize", finalize, METH_NOARGS, "Returns when this process's files are complete."},
    {0},
};

static struct PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "dftracer._native",
    .m_size = -1,
    .m_methods = methods,
};

__attribute__((visibility("default"))) PyObject *PyInit__native(void)
{
    PyObject *module = PyModule_Create(&definition);

    if (!module || PyModule_AddStringConstant(module, "__version__", DFTRACERD_VERSION) < 0) {
        Py_XDECREF(module);
        return NULL;
    }
    PyThreadState *thread = PyEval_SaveThread();
    dft_session_load(DFT_OWN_PROBE, DFT_LAYER_REGIONS);
    PyEval_RestoreThread(thread);
    return module;
}
