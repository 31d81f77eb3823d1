#include "additions.h"

#include <libgen.h>

/* Each of these has room for one collector. */
static const struct collector_place {
    const char *variable, *interface;
} collector_places[] = {{"NVTX_INJECTION64_PATH", "NVTX"}, {"INTEL_LIBITTNOTIFY64", "ITT"}, {}};

#define FOR_EACH_COLLECTOR_PLACE(place) \
    for (const struct collector_place *place = collector_places; place->variable; place++)

/* From our own path, so that a prefix can be moved. */
static char *installed_file(const char *name)
{
    AUTO_FREE char *program = realpath("/proc/self/exe", NULL);
    const char *prefix = program ? dirname(dirname(program)) : "";
    AUTO_FREE char *usual = format_string("%s/lib/dftracer/%s", prefix, name);
    /* `pip install --target` drops a wheel's lib/, but the Python package has a copy. */
    AUTO_FREE char *in_package = format_string("%s/dftracer/lib/dftracer/%s", prefix, name);

    return copy_string(access(usual, F_OK) && !access(in_package, F_OK) ? in_package : usual);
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
    if (layer->when != SWITCHED_BY_COLLECTOR && strpbrk(path, " :"))
        return fail(failure, EIO,
                    "the %s layer cannot preload %s; install to a path with no space or colon",
                    layer->name, path);
    return 0;
}

static void warn_of_other_collectors(const struct layer_name *layer)
{
    AUTO_FREE char *ours = library_of(layer);

    FOR_EACH_COLLECTOR_PLACE (place) {
        const char *given = getenv(place->variable) ?: "";

        if (*given && !ends_with(given, strrchr(ours, '/')))
            say("warning: %s ranges go to %s, and not to the %s layer; unset %s to record them",
                place->interface, given, layer->name, place->variable);
    }
}

int find_preloads(const struct dft_message *reply, layer_names_set *layers, struct failure *failure)
{
    int result = 0;

    *layers = 0;
    dft_message_foreach (name, reply, "preload")
        *layers |= layer_named(name);
    FOR_EACH_LAYER_NAME (layer) {
        if (result || !(*layers & layer_name_bit(layer)))
            continue;
        result = check_library(layer, failure);
        if (layer->when == SWITCHED_BY_COLLECTOR)
            warn_of_other_collectors(layer);
    }
    return result;
}

static void add_collector(const char *path, FILE *report)
{
    FOR_EACH_COLLECTOR_PLACE (place) {
        if (*(getenv(place->variable) ?: ""))
            continue;
        setenv(place->variable, path, 1);
        if (report)
            fprintf(report, "%s=%s\n", place->variable, path);
    }
}

void add_preloads(layer_names_set layers, FILE *report)
{
    FOR_EACH_LAYER_NAME (layer) {
        if (!(layers & layer_name_bit(layer)))
            continue;
        AUTO_FREE char *path = library_of(layer);

        if (layer->when == SWITCHED_BY_COLLECTOR) {
            add_collector(path, report);
            continue;
        }
        set_joined("LD_PRELOAD", getenv("LD_PRELOAD") ?: "", path);
        if (report)
            fprintf(report, "LD_PRELOAD=%s\n", path);
    }
}
