/* NVTX and ITT ranges. The collector in lib/markers makes regions of them, so nothing is read here.
 */
#include "layer.h"

const struct layer markers_layer = {};
