#include "regions.h"

#include "lib/emit.h"

static PyTypeObject *region_type;

struct region *region_new(PyObject *tracer, PyObject *name)
{
    struct region *region = (struct region *)PyType_GenericAlloc(region_type, 0);

    if (region) {
        region->tracer = share(tracer);
        region->name = share(name);
    }
    return region;
}

/* Leaves NULL if the region would have no event. */
static bool read_settings(const struct region *region, struct settings **settings)
{
    if (!dft_recording() || region->name == Py_None)
        return true;
    *settings = settings_of(region->tracer);
    return *settings;
}

static struct event event_of(const struct region *region, const struct settings *settings,
                             PyObject *tags)
{
    return (struct event){region->name, region->level, region->start_ns,
                          settings,     &region->own,  tags};
}

static bool show(const struct region *region, const struct settings *settings, PyObject *tags)
{
    struct event event = event_of(region, settings, tags);

    return !settings || !settings->is_enabled || show_event(&event);
}

bool region_begin(struct region *region, const struct settings *settings, PyObject *tags)
{
    region->level = level_open(false);
    region->start_ns = dft_now_ns();
    return region->level && show(region, settings, tags);
}

static bool write_region(const struct region *region, PyObject *tags, uint64_t end_ns)
{
    SETTINGS *settings = NULL;

    if (!read_settings(region, &settings))
        return false;

    struct event event = event_of(region, settings, tags);
    bool is_wanted = settings && (settings->is_enabled || region->is_call);
    return !is_wanted || write_event(&event, end_ns);
}

static void drop(struct region *region)
{
    RELEASED PyObject *level = (PyObject *)region->level;

    if (level)
        level_close(region->level);
    region->level = NULL;
}

static PyObject *end_region(struct region *region, PyObject *const *arguments, Py_ssize_t count)
{
    bool is_written =
        !region->level || write_region(region, count ? arguments[0] : NULL, dft_now_ns());

    drop(region);
    return none_if(is_written);
}

static PyObject *drop_region(struct region *region, IGNORED_ARGUMENTS)
{
    drop(region);
    return share(Py_None);
}

/* go_on(name, tags, writes): the next stretch begins where this one ends, at the same level. */
static PyObject *go_on(struct region *region, PyObject *const *arguments, Py_ssize_t count)
{
    uint64_t start_ns = region->start_ns, now = dft_now_ns();
    SETTINGS *settings = NULL;

    if (!has_arguments(count, 3))
        return NULL;
    if (!region->level)
        return PyErr_Format(PyExc_ValueError, "the region has ended");
    if (arguments[2] == Py_True && !write_region(region, arguments[1], now))
        return NULL;
    level_hide(region->level);

    RELEASED PyObject *earlier_name = region->name;
    region->name = share(arguments[0]);
    region->start_ns = now;
    if (!read_settings(region, &settings) || !show(region, settings, arguments[1]))
        return NULL;
    return Py_BuildValue("KKI", (unsigned long long)start_ns, (unsigned long long)now,
                         region->level->number);
}

static PyObject *begin(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t count)
{
    struct region *region = has_arguments(count, 3) ? region_new(arguments[0], arguments[1]) : NULL;
    RELEASED PyObject *result = (PyObject *)region;
    SETTINGS *settings = NULL;

    if (!region || !read_settings(region, &settings) ||
        !region_begin(region, settings, arguments[2]))
        return NULL;
    return share(result);
}

static int visit_region(struct region *region, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE((PyObject *)region));
    Py_VISIT(region->tracer);
    return 0;
}

static void free_region(struct region *region)
{
    PyObject_GC_UnTrack(region);
    /* What the interpreter frees as it shuts down was open at exit, and stays so. */
    if (region->level && Py_IsInitialized())
        drop(region);
    Py_XDECREF((PyObject *)region->level);
    Py_XDECREF(region->tracer);
    Py_XDECREF(region->name);
    Py_XDECREF(region->own.updates);
    for (int at = 0; at < region->own.count; at++) {
        Py_DECREF(region->own.tags[at].key);
        Py_DECREF(region->own.tags[at].value);
    }
    free_instance(region, PyObject_GC_Del);
}

static PyMethodDef region_methods[] = {
    {"end", FASTCALL_METHOD(end_region), "Records the region, unless it has ended."},
    {"drop", FASTCALL_METHOD(drop_region), "Ends the region with no event."},
    {"go_on", FASTCALL_METHOD(go_on), "Returns the start, end and level of the last stretch."},
    {0},
};

static PyType_Spec region_spec = {
    .name = "dftracer._native.Region",
    .basicsize = sizeof(struct region),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .slots = (PyType_Slot[]){{Py_tp_dealloc, free_region},
                             {Py_tp_traverse, visit_region},
                             {Py_tp_methods, region_methods},
                             {0}},
};

static PyMethodDef functions[] = {{"begin", FASTCALL_METHOD(begin), "Begins a region."}, {0}};

bool regions_init(PyObject *module)
{
    region_type = add_type(module, &region_spec);
    return region_type && PyModule_AddFunctions(module, functions) == 0;
}
