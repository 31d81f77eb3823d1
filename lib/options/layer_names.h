/* The layers of bpf/layer_table.h, as a user names them. */
#pragma once

#include "lib/base/basics.h"

enum layer_switch {
    SWITCHED_WITH_IO,
    SWITCHED_WITH_REGIONS,
    SWITCHED_ON_REQUEST,
    SWITCHED_BY_PRELOAD,
    SWITCHED_BY_COLLECTOR,
    SWITCHED_BY_WRAPPERS,
};

struct layer_name {
    const char *name;
    enum layer_switch when;
    const char *records;
};

/* It ends with an empty row. */
extern const struct layer_name layer_names[];

#define FOR_EACH_LAYER_NAME(layer) \
    for (const struct layer_name *layer = layer_names; layer->name; layer++)

/* A set of layers, a bit for each. */
typedef uint32_t layer_names_set;

static inline layer_names_set layer_name_bit(const struct layer_name *layer)
{
    return 1u << (layer - layer_names);
}

/* In any letter case. The empty set if there is no such layer. */
layer_names_set layer_named(const char *name);
/* The caller frees it. */
char *layer_names_joined(const char *separator);
