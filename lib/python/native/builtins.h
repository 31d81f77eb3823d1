/* Calls of CPython's own functions. The stable interface's way costs as much as some of them do. */
#ifndef DFT_PYTHON_BUILTINS_H
#define DFT_PYTHON_BUILTINS_H

#include "objects.h"

struct builtin {
    PyObject *callable; /* kept for as long as the process lives */
    PyCFunction function;
    PyObject *self;
    int flags; /* 0 if the program has put a function of its own in its place */
};

/* `owner` may be NULL, with an exception. */
static inline bool find_builtin(struct builtin *builtin, PyObject *owner, const char *name)
{
    PyObject *callable = owner ? PyObject_GetAttrString(owner, name) : NULL;

    *builtin = (struct builtin){.callable = callable};
    if (callable && PyCFunction_Check(callable))
        *builtin = (struct builtin){callable, PyCFunction_GetFunction(callable),
                                    PyCFunction_GetSelf(callable), PyCFunction_GetFlags(callable)};
    return callable;
}

/* The arguments end at the first NULL. */
static inline PyObject *call_builtin(const struct builtin *builtin, PyObject *first,
                                     PyObject *second, PyObject *third)
{
    typedef PyObject *fast_function(PyObject *, PyObject *const *, Py_ssize_t);
    int count = !!first + !!second + !!third;

    if ((builtin->flags == METH_O && count == 1) || (builtin->flags == METH_NOARGS && !count))
        return builtin->function(builtin->self, first);
    if (builtin->flags == FASTCALL)
        return ((fast_function *)(void (*)(void))builtin->function)(
            builtin->self, (PyObject *[]){first, second, third}, count);
    return PyObject_CallFunctionObjArgs(builtin->callable, first, second, third, NULL);
}

#endif
