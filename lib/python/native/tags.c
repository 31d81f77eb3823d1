#include "tags.h"

/* Returns new bytes, or NULL. */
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

struct text text_of(PyObject *object)
{
    Py_ssize_t size;
    /* A string keeps its UTF-8, so a name is encoded only once. */
    const char *bytes = PyUnicode_AsUTF8AndSize(object, &size);

    if (bytes && strlen(bytes) == (size_t)size)
        return (struct text){bytes, NULL};
    PyErr_Clear();

    PyObject *copy = encode(object);
    return (struct text){copy ? PyBytes_AsString(copy) : "?", copy};
}

void add_value(struct dftracer_tags **tags, const char *key, PyObject *value, int use)
{
    if (PyLong_CheckExact(value) || PyLong_Check(value)) {
        int overflow;
        long long number = PyLong_AsLongLongAndOverflow(value, &overflow);

        if (!overflow) {
            *tags = dft_tag_int(*tags, key, number, use);
            return;
        }
    } else if (!PyUnicode_CheckExact(value) && PyFloat_Check(value)) {
        *tags = dft_tag_float(*tags, key, PyFloat_AsDouble(value), use);
        return;
    }

    TEXT text = text_of(value);
    *tags = dft_tag_string(*tags, key, text.bytes, use);
}

bool add_pair(struct dftracer_tags **tags, PyObject *key, PyObject *pair)
{
    PyObject *value = PyTuple_GetItem(pair, 1);
    long use = value ? PyLong_AsLong(PyTuple_GetItem(pair, 0)) : -1;

    if (!value || (use == -1 && PyErr_Occurred()))
        return false;

    TEXT text = text_of(key);
    add_value(tags, text.bytes, value, (int)use);
    return true;
}

bool add_dict(struct dftracer_tags **tags, PyObject *dict)
{
    Py_ssize_t position = 0;
    PyObject *key, *pair;

    while (dict && PyDict_Next(dict, &position, &key, &pair)) {
        if (!add_pair(tags, key, pair))
            return false;
    }
    return true;
}
