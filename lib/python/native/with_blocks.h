/* Regions that a dft_fn has to find again when they end: `with` blocks, and start() and stop(). */
#ifndef DFT_PYTHON_WITH_BLOCKS_H
#define DFT_PYTHON_WITH_BLOCKS_H

#include "objects.h"

bool with_blocks_init(PyObject *module);

/* A program that ends in good order has left these behind on purpose, as DLIO's loaders do. */
void hide_unstopped_starts(void);

#endif
