/* The calls of decorated functions, with the standard tags among their arguments. */
#ifndef DFT_PYTHON_CALLS_H
#define DFT_PYTHON_CALLS_H

#include "objects.h"

bool calls_init(PyObject *module);

#endif
