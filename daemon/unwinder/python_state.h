/* What the files about CPython share. */
#pragma once

#include "python.h"

struct python {
    struct python_layout layout;
    int minor;
    uint64_t start, end;  /* of the module that holds the interpreter */
    bool is_whole_module; /* not linked into some other program */
    struct codes *codes;
};

/* False if the interpreter has started, and its lists are not where the layout has them. */
bool python_fits(const struct python *python, const struct memory *memory);
