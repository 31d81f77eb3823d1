/* CPython's stable interface, for any release from 3.9 on, and small aids for using it. */
#ifndef DFT_PYTHON_OBJECTS_H
#define DFT_PYTHON_OBJECTS_H

#define Py_LIMITED_API 0x03090000
#include <Python.h>

#include <stdbool.h>

/* The limited API names these from 3.10 on, and 3.9 has them just the same. */
#define FASTCALL 0x0080
PyAPI_FUNC(const char *) PyUnicode_AsUTF8AndSize(PyObject *text, Py_ssize_t *size);

#define FASTCALL_METHOD(function) (PyCFunction)(void (*)(void)) function, FASTCALL
#define IGNORED_ARGUMENTS PyObject *const *Py_UNUSED(arguments), Py_ssize_t Py_UNUSED(count)

/* Py_RETURN_NONE in the headers of 3.12 takes no reference, which would crash an older Python. */
static inline PyObject *share(PyObject *object)
{
    Py_XINCREF(object);
    return object;
}

static inline PyObject *none_if(bool succeeded)
{
    return succeeded ? share(Py_None) : NULL;
}

static inline void release(PyObject **object)
{
    Py_XDECREF(*object);
}

#define RELEASED __attribute__((cleanup(release)))

static inline bool has_arguments(Py_ssize_t count, Py_ssize_t least)
{
    if (count < least)
        PyErr_SetString(PyExc_TypeError, "too few arguments");
    return count >= least;
}

/* Forgets an error that the job need not hear of. False if it is one like KeyboardInterrupt. */
static inline bool forgive_error(void)
{
    if (!PyErr_ExceptionMatches(PyExc_Exception))
        return false;
    PyErr_Clear();
    return true;
}

static inline bool intern(PyObject **name, const char *text)
{
    *name = PyUnicode_InternFromString(text);
    return *name;
}

/* Returns the type, which lives as long as the process. */
static inline PyTypeObject *add_type(PyObject *module, PyType_Spec *spec)
{
    PyObject *type = PyType_FromSpec(spec);

    if (!type || PyModule_AddObject(module, strrchr(spec->name, '.') + 1, share(type)) < 0)
        return NULL;
    return (PyTypeObject *)type;
}

/* The last step of a tp_dealloc. */
static inline void free_instance(void *object, void (*free_memory)(void *))
{
    PyObject *type = (PyObject *)Py_TYPE((PyObject *)object);

    free_memory(object);
    Py_DECREF(type);
}

#endif
