#include "layer_names.h"

const struct layer_name layer_names[] = {
#define LAYER(id, name, cat, when, records) {#name, SWITCHED_##when, records},
#include "bpf/layer_table.h"
#undef LAYER
    {},
};

_Static_assert(ARRAY_SIZE(layer_names) - 1 <= 8 * sizeof(layer_names_set), "too many layers");

layer_names_set layer_named(const char *name)
{
    FOR_EACH_LAYER_NAME (layer)
        if (strcasecmp(name, layer->name) == 0)
            return layer_name_bit(layer);
    return 0;
}

char *layer_names_joined(const char *separator)
{
    char *joined = copy_string("");

    FOR_EACH_LAYER_NAME (layer) {
        AUTO_FREE char *before = joined;

        joined = format_string("%s%s%s", before, *before ? separator : "", layer->name);
    }
    return joined;
}
