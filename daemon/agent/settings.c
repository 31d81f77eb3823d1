#include "settings.h"

#include "aggregation.h"
#include "keeping.h"
#include "lib/options/layer_names.h"
#include "locations.h"
#include "mistakes.h"
#include "sampling.h"
#include "summary_settings.h"

static int add_time_metric(const char *typed, struct dft_message *settings, struct failure *failure)
{
    static const char *const units[] = {"NS", "US", "MS", "SEC"};

    for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
        if (strcasecmp(typed, units[i]) == 0) {
            dft_message_add(settings, "time_metric", units[i]);
            return 0;
        }
    }
    return fail(failure, EINVAL,
                "DFTRACER_TIME_METRIC (time_metric) is \"%s\"; use NS, US, MS or SEC", typed);
}

static bool is_preloaded(const struct layer_name *layer, const struct dft_message *request)
{
    AUTO_FREE char *library = format_string("libdftracer_%s.so", layer->name);

    return layer->when == SWITCHED_BY_WRAPPERS &&
           strstr(dft_message_get(request, "ld_preload") ?: "", library);
}

static int find_named_layers(const struct choices *choices, layer_names_set *named,
                             struct failure *failure)
{
    AUTO_FREE char *all = layer_names_joined(", ");
    int result = 0;

    *named = is_on(choices, OPTION_STDIO) ? layer_named("stdio") : 0;
    dft_message_foreach (item, &choices->of[OPTION_LAYERS].items, "item") {
        AUTO_FREE char *copy = copy_string(item);

        for (char *rest = copy, *name; !result && (name = strsep(&rest, ", "));) {
            *named |= layer_named(name);
            if (*name && !layer_named(name))
                result = choices_ignore(
                    fail(failure, EINVAL, "there is no layer \"%s\"; choose among %s", name, all),
                    choices, failure);
        }
    }
    return result;
}

static void add_layer(const struct layer_name *layer, const struct dft_message *request,
                      struct dft_message *settings)
{
    switch (layer->when) {
    case SWITCHED_WITH_IO:
        if (!equals(dft_message_get(settings, "io"), "1"))
            dft_message_addf(settings, "warning",
                             "the %s layer is off, since I/O is; see DFTRACER_DISABLE_IO and "
                             "DFTRACER_DISABLE_POSIX",
                             layer->name);
        break;
    case SWITCHED_WITH_REGIONS:
        break;
    case SWITCHED_ON_REQUEST:
        dft_message_add(settings, "layer", layer->name);
        break;
    case SWITCHED_BY_WRAPPERS:
        dft_message_add(settings, "layer", layer->name);
        if (dft_message_get(request, "childless"))
            dft_message_add(settings, "preload", layer->name);
        else if (!is_preloaded(layer, request))
            dft_message_addf(settings, "warning",
                             "the %s layer needs a program that `dftracer-ctl run` starts, or one "
                             "that has lib/dftracer/libdftracer_%s.so in LD_PRELOAD; any other "
                             "gives only the syscalls beneath %s",
                             layer->name, layer->name, layer->name);
        break;
    case SWITCHED_BY_PRELOAD:
    case SWITCHED_BY_COLLECTOR:
        if (dft_message_get(request, "childless")) {
            dft_message_add(settings, "layer", layer->name);
            dft_message_add(settings, "preload", layer->name);
        } else if (layer->when == SWITCHED_BY_COLLECTOR) {
            dft_message_addf(settings, "warning",
                             "the %s layer needs a program that `dftracer-ctl run` starts, so only "
                             "one that was started with its collector gives ranges",
                             layer->name);
        } else {
            dft_message_addf(settings, "warning",
                             "the %s layer needs a program that `dftracer-ctl run` starts, so it "
                             "is off; the syscalls beneath %s are recorded",
                             layer->name, layer->name);
        }
        break;
    }
}

static int add_layers(const struct choices *choices, struct failure *failure)
{
    layer_names_set named;
    int result = find_named_layers(choices, &named, failure);

    FOR_EACH_LAYER_NAME (layer)
        if (!result && (named & layer_name_bit(layer) || is_preloaded(layer, choices->request)))
            add_layer(layer, choices->request, choices->settings);
    return result;
}

static int add_output(const struct dft_message *request, const struct choices *choices,
                      struct failure *failure)
{
    const char *log = dft_message_get(request, "log");
    const char *prefix =
        log ?: chosen(choices, OPTION_OUTPUT) ?: dft_message_get(request, "fallback_log") ?: "./trace";
    bool exact = log && names_trace_file(log);
    bool plain = ends_with(prefix, ".pfw");
    const char *compress = exact ? NULL : chosen(choices, OPTION_COMPRESS);

    if (exact)
        dft_message_add(choices->settings, "exact", "1");
    dft_message_add(choices->settings, "compress", compress ?: plain ? "0" : "1");
    return locate_output(request, prefix, choices->settings, failure);
}

static int add_data_dirs(const struct dft_message *request, const struct choices *choices,
                         struct failure *failure)
{
    const struct dft_message *items = &choices->of[OPTION_DATA_DIR].items;
    int result = 0, count = 0;

    dft_message_foreach (item, items, "item")
        count++;
    if (count > DATA_DIRS_MAX) {
        dft_message_add(choices->settings, "all", "1");
        return forgive(fail(failure, EINVAL, "more than %d data dirs; name a folder above them",
                            DATA_DIRS_MAX),
                       failure, "all files are recorded", request, choices->settings);
    }
    dft_message_foreach (item, items, "item") {
        if (strcasecmp(item, "all") == 0)
            dft_message_add(choices->settings, "all", "1");
        else if (!result)
            result = choices_ignore(locate_data_dir(request, item, choices->settings, failure),
                                    choices, failure);
    }
    return result;
}

int settings_resolve(const struct dft_message *request, struct dft_message *settings,
                     struct failure *failure)
{
    CLEANUP(choices_free) struct choices choices = {.request = request, .settings = settings};
    int result = choices_gather(&choices, failure) ?: summary_settings_resolve(&choices, failure);

    if (result)
        return result;
    if (dft_message_get(request, "no_output") ||
        (dft_message_get(request, "if_enabled") && !is_on(&choices, OPTION_ENABLE)))
        dft_message_add(settings, "idle", "1");
    for (enum option_id id = 0; id < OPTION_COUNT; id++)
        if (option_rows[id].setting && chosen(&choices, id))
            dft_message_add(settings, option_rows[id].setting, chosen(&choices, id));
    if (dft_message_get(request, "job"))
        dft_message_add(settings, "job", dft_message_get(request, "job"));
    dft_message_addf(settings, "io", "%d",
                     is_on(&choices, OPTION_IO) && is_on(&choices, OPTION_POSIX));
    result = choices_add(&choices, OPTION_TIME_METRIC, add_time_metric, failure);
    result = result ?: sampling_resolve(&choices, failure);
    result = result ?: add_layers(&choices, failure);
    result = result ?: aggregation_resolve(&choices, failure);
    result = result ?: keeping_resolve(&choices, failure);
    result = result ?: add_output(request, &choices, failure);
    return result ?: add_data_dirs(request, &choices, failure);
}
