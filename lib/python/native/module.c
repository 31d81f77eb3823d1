/* dftracer._native: the clock, the session, and events that are whole when they come here. */
#include "calls.h"
#include "regions.h"
#include "tags.h"
#include "with_blocks.h"

#include "lib/open_regions.h"
#include "lib/protocol/switches.h"
#include "lib/session.h"

/* A later dict's tags beat an earlier one's. */
static PyObject *emit_with_tags(struct dft_event event, PyObject *const *dicts, Py_ssize_t count)
{
    DFT_LOCAL_TAGS(tags);
    bool is_whole = true;

    for (Py_ssize_t at = 0; at < count && is_whole; at++)
        is_whole = add_dict(&tags, dicts[at]);
    event.tags = tags;
    if (is_whole)
        dft_emit(&event);
    dft_tags_free(tags);
    return none_if(is_whole);
}

static PyObject *emit(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t count)
{
    uint64_t numbers[3];

    if (!has_arguments(count, 5))
        return NULL;
    for (size_t at = 0; at < 3; at++) {
        numbers[at] = PyLong_AsUnsignedLongLongMask(arguments[2 + at]);
        if (numbers[at] == UINT64_MAX && PyErr_Occurred())
            return NULL;
    }

    TEXT name = text_of(arguments[0]);
    TEXT category = text_of(arguments[1]);
    return emit_with_tags((struct dft_event){.kind = DFTRACER_PROBE_REGION,
                                             .name = name.bytes,
                                             .category = category.bytes,
                                             .start_ns = numbers[0],
                                             .end_ns = numbers[1],
                                             .level = numbers[2]},
                          arguments + 5, count - 5);
}

/*
 * end_operator((now, cat, tags, modules, rows), start, index). A row is (name, key, tags), and
 * `modules` has tags for that key, or else for "". `now` gives None once the hooks are off.
 */
static PyObject *end_operator(PyObject *Py_UNUSED(module), PyObject *const *arguments,
                              Py_ssize_t count)
{
    PyObject *plan = has_arguments(count, 3) ? arguments[0] : NULL;
    PyObject *rows = plan ? PyTuple_GetItem(plan, 4) : NULL;
    RELEASED PyObject *end = rows ? PyObject_CallObject(PyTuple_GetItem(plan, 0), NULL) : NULL;

    if (!end || end == Py_None || arguments[1] == Py_None)
        return none_if(end);

    PyObject *row = PyList_GetItem(rows, PyLong_AsSsize_t(arguments[2]));
    PyObject *own = row ? PyTuple_GetItem(row, 2) : NULL, *modules = PyTuple_GetItem(plan, 3);
    struct dft_event event = {.kind = DFTRACER_PROBE_REGION,
                              .start_ns = PyLong_AsUnsignedLongLongMask(arguments[1]),
                              .end_ns = PyLong_AsUnsignedLongLongMask(end),
                              .level = level_depth() + 1};

    if (PyErr_Occurred())
        return NULL;

    TEXT name = text_of(PyTuple_GetItem(row, 0));
    TEXT category = text_of(PyTuple_GetItem(plan, 1));
    PyObject *dicts[] = {
        PyTuple_GetItem(plan, 2),
        PyDict_GetItem(modules, PyTuple_GetItem(row, 1)) ?: PyDict_GetItemString(modules, ""), own};

    event.name = name.bytes;
    event.category = category.bytes;
    return emit_with_tags(event, dicts, 3);
}

static PyObject *emit_metadata(PyObject *Py_UNUSED(module), PyObject *const *arguments,
                               Py_ssize_t count)
{
    if (!has_arguments(count, 2))
        return NULL;

    TEXT key = text_of(arguments[0]);
    TEXT value = text_of(arguments[1]);
    dft_emit_metadata(key.bytes, value.bytes);
    return share(Py_None);
}

static struct dft_event instant(enum dftracer_probe_kind kind, const char *name)
{
    uint64_t now = dft_now_ns();

    return (struct dft_event){.kind = kind, .name = name, .start_ns = now, .end_ns = now};
}

static PyObject *emit_app_metadata(PyObject *Py_UNUSED(module), PyObject *tags)
{
    return emit_with_tags(instant(DFTRACER_PROBE_APP_METADATA, ""), &tags, 1);
}

static PyObject *mark_used(PyObject *Py_UNUSED(module), PyObject *name)
{
    TEXT text = text_of(name);
    struct dft_event event = instant(DFTRACER_PROBE_MARK_USED, text.bytes);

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

static void write_open_regions(void)
{
    hide_unstopped_starts();
    dft_write_open_regions();
}

static PyObject *finalize(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
    write_open_regions();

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
    {"emit", FASTCALL_METHOD(emit), "Records a finished region."},
    {"end_operator", FASTCALL_METHOD(end_operator), "Records an operator that has just run."},
    {"emit_metadata", FASTCALL_METHOD(emit_metadata), "Records a key and a value."},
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

    if (!module || PyModule_AddStringConstant(module, "__version__", DFTRACERD_VERSION) < 0 ||
        !levels_init(module) || !settings_init(module) || !regions_init(module) ||
        !calls_init(module) || !with_blocks_init(module)) {
        Py_XDECREF(module);
        return NULL;
    }
    Py_AtExit(write_open_regions);

    PyThreadState *thread = PyEval_SaveThread();
    dft_session_load(DFT_OWN_PROBE, DFT_LAYER_REGIONS);
    PyEval_RestoreThread(thread);
    return module;
}
