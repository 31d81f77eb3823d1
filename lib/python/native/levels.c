#include "levels.h"

#include "builtins.h"

#include "lib/open_regions.h"

/*
 * Beyond so many, the count that was taken when a region began is believed. That keeps the cost
 * flat in a program that forgets to close its ranges.
 */
#define RECOUNTED 32

static PyTypeObject *level_type;
static struct builtin get_chain, set_chain, gc_is_on, gc_off, gc_on;
static uint64_t serials;

static struct level *counted(struct level *link)
{
    return link->original ?: link;
}

static struct level *first_open(struct level *link)
{
    while (link && !counted(link)->is_open)
        link = link->outer;
    return link;
}

static PyObject *read_chain(void)
{
    return call_builtin(&get_chain, NULL, NULL, NULL);
}

/* Up to 3.11, a context variable's `set` crashes if it collects garbage whose finalizer sets one.
 */
static bool write_chain(PyObject *chain)
{
    RELEASED PyObject *collects = call_builtin(&gc_is_on, NULL, NULL, NULL);
    RELEASED PyObject *paused =
        collects == Py_True ? call_builtin(&gc_off, NULL, NULL, NULL) : NULL;
    RELEASED PyObject *token = collects ? call_builtin(&set_chain, chain, NULL, NULL) : NULL;
    RELEASED PyObject *resumed = paused ? call_builtin(&gc_on, NULL, NULL, NULL) : NULL;

    return token && !paused == !resumed;
}

static struct level *innermost(PyObject *chain)
{
    struct level *link = (struct level *)chain;

    /* asyncio.to_thread hands its context on, but each thread counts from the top. */
    if (Py_TYPE(chain) != level_type || !pthread_equal(link->thread, pthread_self()))
        return NULL;
    return first_open(link);
}

/* Takes the closed levels that it passes out of the chain. */
static uint32_t count_open(struct level *link)
{
    uint32_t count = 0;

    for (; link; link = link->outer, count++) {
        if (count == RECOUNTED)
            return count + link->number;

        struct level *outer = first_open(link->outer);
        if (outer != link->outer) {
            RELEASED PyObject *closed = (PyObject *)link->outer;

            link->outer = (struct level *)share((PyObject *)outer);
        }
    }
    return count;
}

static struct level *push(struct level *original, bool is_loose)
{
    RELEASED PyObject *chain = read_chain();
    struct level *level = chain ? PyObject_New(struct level, level_type) : NULL;

    if (!level)
        return NULL;

    struct level *outer = innermost(chain);
    *level = (struct level){
        .ob_base = level->ob_base,
        .is_open = true,
        .number = count_open(outer) + 1,
        .outer = (struct level *)share((PyObject *)outer),
        .original = (struct level *)share((PyObject *)original),
        .thread = pthread_self(),
        .serial = ++serials,
    };
    if (is_loose && outer)
        list_add(&counted(outer)->dependents, &level->sibling);
    if (write_chain((PyObject *)level))
        return level;
    Py_DECREF((PyObject *)level);
    return NULL;
}

struct level *level_open(bool is_loose)
{
    return push(NULL, is_loose);
}

void level_hide(struct level *level)
{
    if (level->shown)
        dft_region_discard(level->shown);
    level->shown = NULL;
}

static void close_alone(struct level *level)
{
    level->is_open = false;
    list_remove(&level->sibling);
    level_hide(level);
}

void level_close(struct level *level)
{
    close_alone(level);
    while (level->dependents) {
        struct level *dependent = OWNER_OF(level->dependents, struct level, sibling);

        close_alone(dependent);
        while (dependent->dependents) {
            struct node *inherited = dependent->dependents;

            list_remove(inherited);
            list_add(&level->dependents, inherited);
        }
    }
}

/* A chain may be too long to free by recursion. */
static void free_level(struct level *level)
{
    static struct node *waiting;
    static bool is_freeing;

    list_remove(&level->sibling);
    list_add(&waiting, &level->sibling);
    if (is_freeing)
        return;
    for (is_freeing = true; waiting;) {
        level = OWNER_OF(waiting, struct level, sibling);
        waiting = waiting->next;
        Py_XDECREF((PyObject *)level->outer);
        Py_XDECREF((PyObject *)level->original);
        free_instance(level, PyObject_Free);
    }
    is_freeing = false;
}

static PyObject *new_level(PyTypeObject *Py_UNUSED(type), PyObject *Py_UNUSED(arguments),
                           PyObject *Py_UNUSED(named))
{
    return (PyObject *)level_open(false);
}

static PyObject *close_level(PyObject *self, IGNORED_ARGUMENTS)
{
    level_close((struct level *)self);
    return share(Py_None);
}

uint32_t level_depth(void)
{
    RELEASED PyObject *chain = read_chain();

    return chain ? count_open(innermost(chain)) : 0;
}

static PyObject *depth(PyObject *Py_UNUSED(module), IGNORED_ARGUMENTS)
{
    uint32_t count = level_depth();

    return PyErr_Occurred() ? NULL : PyLong_FromUnsignedLong(count);
}

static bool put_back(PyObject *levels)
{
    for (Py_ssize_t at = PyList_Size(levels) - 1; at >= 0; at--) {
        PyObject *level = PyList_GetItem(levels, at);
        RELEASED PyObject *link = level ? (PyObject *)push((struct level *)level, false) : NULL;

        if (!link)
            return false;
    }
    return true;
}

static bool take_out(PyObject *levels, uint64_t last_outside, PyObject *outside)
{
    RELEASED PyObject *chain = read_chain();

    if (!chain || chain == outside)
        return chain;
    if (PyList_SetSlice(levels, 0, PY_SSIZE_T_MAX, NULL) < 0)
        return false;
    for (struct level *link = innermost(chain);
         link && link->serial > last_outside && PyList_Size(levels) < RECOUNTED;
         link = first_open(link->outer)) {
        if (PyList_Append(levels, (PyObject *)counted(link)) < 0)
            return false;
    }
    return write_chain(outside);
}

/* `levels` is a list that only this function changes, innermost first. */
static PyObject *resume(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t count)
{
    RELEASED PyObject *outside = has_arguments(count, 2) ? read_chain() : NULL;
    uint64_t last_outside = serials;
    PyObject *type, *error, *traceback, *result = NULL;

    if (!outside)
        return NULL;
    if (put_back(arguments[0]))
        result = PyObject_CallFunctionObjArgs(arguments[1], count > 2 ? arguments[2] : NULL, NULL);
    PyErr_Fetch(&type, &error, &traceback);
    /* The job's own outcome matters more than a level. */
    if (!take_out(arguments[0], last_outside, outside))
        PyErr_Clear();
    PyErr_Restore(type, error, traceback);
    return result;
}

static PyMethodDef level_methods[] = {{"close", FASTCALL_METHOD(close_level), NULL}, {0}};

static PyType_Spec level_spec = {
    .name = "dftracer._native.Level",
    .basicsize = sizeof(struct level),
    .flags = Py_TPFLAGS_DEFAULT,
    .slots = (PyType_Slot[]){{Py_tp_new, new_level},
                             {Py_tp_dealloc, free_level},
                             {Py_tp_methods, level_methods},
                             {0}},
};

static PyMethodDef functions[] = {
    {"depth", FASTCALL_METHOD(depth), "How many regions are open around the caller."},
    {"resume", FASTCALL_METHOD(resume), "Runs a generator's step inside the levels that it holds."},
    {0},
};

bool levels_init(PyObject *module)
{
    RELEASED PyObject *contextvars = PyImport_ImportModule("contextvars");
    RELEASED PyObject *type =
        contextvars ? PyObject_GetAttrString(contextvars, "ContextVar") : NULL;
    RELEASED PyObject *name = type ? Py_BuildValue("(s)", "dftracer_levels") : NULL;
    RELEASED PyObject *options = name ? Py_BuildValue("{sO}", "default", Py_None) : NULL;
    RELEASED PyObject *variable = options ? PyObject_Call(type, name, options) : NULL;

    if (!find_builtin(&get_chain, variable, "get") || !find_builtin(&set_chain, variable, "set"))
        return false;

    RELEASED PyObject *gc = PyImport_ImportModule("gc");
    if (!find_builtin(&gc_is_on, gc, "isenabled") || !find_builtin(&gc_off, gc, "disable") ||
        !find_builtin(&gc_on, gc, "enable"))
        return false;
    level_type = add_type(module, &level_spec);
    return level_type && PyModule_AddFunctions(module, functions) == 0;
}
