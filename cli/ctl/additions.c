#include "additions.h"

#include <libgen.h>

/* From our own path, so that a prefix can be moved. */
static char *installed_file(const char *name)
{
    AUTO_FREE char *program = realpath("/proc/self/exe", NULL);

    return format_string("%s/lib/dftracer/%s", program ? dirname(dirname(program)) : "", name);
}

static char *library_of(const struct layer_name *layer)
{
    AUTO_FREE char *name = format_string("libdftracer_%s.so", layer->name);

    return installed_file(name);
}

/* With no empty entry, which would stand for the working directory. */
static void set_joined(const char *variable, const char *first, const char *second)
{
    AUTO_FREE char *joined = format_string("%s%s%s", first, *first && *second ? ":" : "", second);

    setenv(variable, joined, 1);
}

bool add_python_markers(void)
{
    AUTO_FREE char *archive = installed_file("markers.zip");

    if (access(archive, R_OK))
        return false;
    set_joined("PYTHONPATH", archive, getenv("PYTHONPATH") ?: "");
    return true;
}

static int check_library(const struct layer_name *layer, struct failure *failure)
{
    AUTO_FREE char *path = library_of(layer);

    if (access(path, R_OK))
        return fail(failure, ENOENT, "the %s layer needs %s: %m; install dftracerd again",
                    layer->name, path);
    if (strpbrk(path, " :"))
        return fail(failure, EIO,
                    "the %s layer cannot preload %s; install to a path with no space or colon",
                    layer->name, path);
    return 0;
}

int find_preloads(const struct dft_message *reply, layer_names_set *layers, struct failure *failure)
{
    int result = 0;

    *layers = 0;
    dft_message_foreach (name, reply, "preload")
        *layers |= layer_named(name);
    FOR_EACH_LAYER_NAME (layer)
        if (!result && *layers & layer_name_bit(layer))
            result = check_library(layer, failure);
    return result;
}

void add_preloads(layer_names_set layers)
{
    FOR_EACH_LAYER_NAME (layer) {
        if (layers & layer_name_bit(layer)) {
            AUTO_FREE char *path = library_of(layer);

            set_joined("LD_PRELOAD", getenv("LD_PRELOAD") ?: "", path);
        }
    }
}
