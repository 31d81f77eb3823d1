/* What a recorded command's environment gains: files that were installed with this program. */
#pragma once

#include "lib/base/failure.h"
#include "lib/options/layer_names.h"

/*
 * Puts the iteration markers first on PYTHONPATH, for a Python that does not have our package.
 * Returns whether they are installed.
 */
bool add_python_markers(void);

/*
 * The layers that `reply` asks for. Fails if the library of one cannot be loaded, and warns where a
 * collector of the user's keeps its place.
 */
int find_preloads(const struct dft_message *reply, layer_names_set *layers,
                  struct failure *failure);
/*
 * Adds their libraries to LD_PRELOAD, after the user's own, or names them as collectors. `report`,
 * unless NULL, gets a line of NAME=PATH for each addition.
 */
void add_preloads(layer_names_set layers, FILE *report);
