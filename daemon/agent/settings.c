#include "settings.h"

#include "aggregation.h"
#include "lib/base/values.h"
#include "lib/base/yaml_file.h"
#include "locations.h"
#include "mistakes.h"

#define IGNORED "it is ignored"

enum type {
    BOOL,
    NEGATED_BOOL, /* the variable says "disable", the YAML key "enable" */
    WORD,
    LIST,
    UNUSED,
};

enum key {
    ENABLE,
    OUTPUT,
    DATA_DIR,
    COMPRESS,
    IO,
    POSIX,
    STDIO,
    TIDS,
    CORE_AFFINITY,
    TIME_METRIC,
    AGGREGATE,
    MIN_DURATION,
    AGGREGATION,
    AGGREGATION_TYPE,
    AGGREGATION_FILE,
    INTERVAL_MS,
    LAYERS,
    SPOOL
};

/* docs/settings.md explains each. In YAML, "profiler" is DFTracer 1's name for "tracer". */
static const struct setting {
    const char *flag;
    const char *variable;
    const char *yaml;
    enum type type;
} table[] = {
    [ENABLE] = {NULL, "DFTRACER_ENABLE", "enable", BOOL},
    [OUTPUT] = {"output", "DFTRACER_LOG_FILE", "tracer.log_file", WORD},
    [DATA_DIR] = {"data_dir", "DFTRACER_DATA_DIR", "tracer.data_dirs", LIST},
    [COMPRESS] = {"compress", "DFTRACER_TRACE_COMPRESSION", "tracer.compression", BOOL},
    [IO] = {NULL, "DFTRACER_DISABLE_IO", "features.io.enable", NEGATED_BOOL},
    [POSIX] = {NULL, "DFTRACER_DISABLE_POSIX", "features.io.posix", NEGATED_BOOL},
    [STDIO] = {NULL, "DFTRACER_DISABLE_STDIO", "features.io.stdio", NEGATED_BOOL},
    [TIDS] = {NULL, "DFTRACER_DISABLE_TIDS", "features.tid", NEGATED_BOOL},
    [CORE_AFFINITY] = {NULL, "DFTRACER_SET_CORE_AFFINITY", "features.core_affinity", BOOL},
    [TIME_METRIC] = {NULL, "DFTRACER_TIME_METRIC", "tracer.time_metric", WORD},
    [AGGREGATE] = {"aggregate", "DFTRACER_AGGREGATE", "features.aggregate", WORD},
    [MIN_DURATION] = {"min_duration", "DFTRACER_MIN_DURATION", "features.min_duration", WORD},
    [AGGREGATION] = {NULL, "DFTRACER_ENABLE_AGGREGATION", "features.aggregation.enable", BOOL},
    [AGGREGATION_TYPE] = {NULL, "DFTRACER_AGGREGATION_TYPE", "features.aggregation.type", WORD},
    [AGGREGATION_FILE] = {NULL, "DFTRACER_AGGREGATION_FILE", "features.aggregation.file", WORD},
    [INTERVAL_MS] = {NULL, "DFTRACER_TRACE_INTERVAL_MS", "features.interval", WORD},
    [LAYERS] = {"layers", "DFTRACER_LAYERS", "features.layers", LIST},
    [SPOOL] = {"spool", "DFTRACER_SPOOL", "tracer.spool", WORD},
    {NULL, NULL, "tracer.init", UNUSED},
    {NULL, NULL, "tracer.log_level", UNUSED},
    {NULL, NULL, "tracer.libuv_threads", UNUSED},
    {NULL, NULL, "features.metadata", UNUSED},
    {NULL, NULL, "gotcha.priority", UNUSED},
    {NULL, NULL, "internal.bind_signals", UNUSED},
    {NULL, NULL, "internal.throw_error", UNUSED},
    {NULL, NULL, "internal.write_buffer_size", UNUSED},
};

enum source { NOT_GIVEN, FROM_OLD_YAML, FROM_YAML, FROM_ENVIRONMENT, FROM_FLAG };

struct choices {
    const struct dft_message *request;
    struct dft_message *settings;
    struct {
        enum source source;
        struct dft_message items; /* each an `item` */
    } of[ARRAY_SIZE(table)];
};

static void free_choices(struct choices *choices)
{
    for (size_t key = 0; key < ARRAY_SIZE(table); key++)
        dft_message_free(&choices->of[key].items);
}

static const char *chosen(const struct choices *choices, enum key key, const char *fallback)
{
    return dft_message_get(&choices->of[key].items, "item") ?: fallback;
}

static bool is_on(const struct choices *choices, enum key key, bool fallback)
{
    return equals(chosen(choices, key, fallback ? "1" : "0"), "1");
}

static void add_list(struct dft_message *items, const char *list)
{
    AUTO_FREE char *copy = copy_string(list);

    for (char *rest = copy, *item; (item = strsep(&rest, ":"));)
        if (*(item = trim(item)))
            dft_message_add(items, "item", item);
}

static int ignore(int result, const struct choices *choices, const struct failure *failure)
{
    return forgive(result, failure, IGNORED, choices->request, choices->settings);
}

/* An empty value counts as not given. */
static int choose(struct choices *choices, size_t key, enum source source, const char *text,
                  const char *origin, struct failure *failure)
{
    struct dft_message *items = &choices->of[key].items;
    AUTO_FREE char *copy = copy_string(text);
    const char *value = trim(copy);
    enum type type = table[key].type;
    bool on = false, in_yaml = source <= FROM_YAML;

    if (type == UNUSED || !value[type == LIST ? strspn(value, ": ") : 0] ||
        source < choices->of[key].source)
        return 0;
    if (choices->of[key].source == source && type != LIST && in_yaml)
        return forgive(fail(failure, EINVAL, "%s has more than one value; keep one", origin),
                       failure, "the first is used", choices->request, choices->settings);
    if ((type == BOOL || type == NEGATED_BOOL) && parse_bool(value, &on)) {
        int result =
            fail(failure, EINVAL, "%s is \"%s\"; use 1 or 0 (true, yes, on; false, no, off)",
                 origin, value);

        /* Where tracing is off, nobody hears a warning. */
        return key == ENABLE && !is_on(choices, ENABLE, false) ? result
                                                               : ignore(result, choices, failure);
    }
    if (choices->of[key].source != source || type != LIST)
        dft_message_free(items);
    choices->of[key].source = source;
    if (type == WORD)
        dft_message_add(items, "item", value);
    else if (key == DATA_DIR && source == FROM_FLAG && access(text, F_OK) == 0)
        dft_message_add(items, "item", text); /* colons, spaces and all */
    else if (type == LIST)
        add_list(items, value);
    else
        dft_message_add(items, "item", on != (type == NEGATED_BOOL && !in_yaml) ? "1" : "0");
    return 0;
}

static int choose_from_yaml(void *context, const char *key, const char *value, const char *place,
                            struct failure *failure)
{
    struct choices *choices = context;
    AUTO_FREE char *origin = format_string("%s: %s", place, key);
    AUTO_FREE char *modern =
        starts_with(key, "profiler.") ? format_string("tracer%s", strchr(key, '.')) : NULL;

    if (strchr(value, '$'))
        dft_message_addf(choices->settings, "warning",
                         "%s has a $, but variables are not expanded there", origin);
    for (size_t i = 0; i < ARRAY_SIZE(table); i++)
        if (equals(modern ?: key, table[i].yaml))
            return choose(choices, i, modern ? FROM_OLD_YAML : FROM_YAML, value, origin, failure);
    dft_message_addf(choices->settings, "warning", "%s is not a setting, and was ignored", origin);
    return 0;
}

static int read_yaml(const struct dft_message *request, struct choices *choices,
                     struct failure *failure)
{
    AUTO_FREE char *copy = copy_string(request_variable(request, "DFTRACER_CONFIGURATION") ?: "");
    AUTO_FREE char *path = NULL;
    struct dft_message *warnings = dft_message_get(request, "forgiving") ? choices->settings : NULL;

    if (!*trim(copy))
        return 0;
    return expand_home(request, trim(copy), &path, failure)
               ?: yaml_file_read_with_warnings(path, choose_from_yaml, choices, warnings, failure);
}

static int gather(const struct dft_message *request, struct choices *choices,
                  struct failure *failure)
{
    int result = read_yaml(request, choices, failure);

    for (size_t key = 0; key < ARRAY_SIZE(table) && table[key].variable && !result; key++) {
        const char *value = request_variable(request, table[key].variable);

        if (value)
            result = choose(choices, key, FROM_ENVIRONMENT, value, table[key].variable, failure);
        if (table[key].flag)
            dft_message_foreach (flag, request, table[key].flag)
                result = result ?: choose(choices, key, FROM_FLAG, flag, table[key].flag, failure);
    }
    add_list(&choices->of[DATA_DIR].items, dft_message_get(request, "data_dirs") ?: "");
    return result;
}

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

static int add_layers(const struct dft_message *request, const struct choices *choices,
                      struct failure *failure)
{
    bool stdio = is_on(choices, STDIO, false);

    dft_message_foreach (item, &choices->of[LAYERS].items, "item") {
        AUTO_FREE char *copy = copy_string(item);

        for (char *rest = copy, *layer; (layer = strsep(&rest, ", "));) {
            if (strcasecmp(layer, "faults") == 0)
                dft_message_add(choices->settings, "faults", "1");
            else if (strcasecmp(layer, "stdio") == 0)
                stdio = true;
            else if (*layer &&
                     ignore(fail(failure, EINVAL,
                                 "there is no layer \"%s\" to add; use stdio, faults or both",
                                 layer),
                            choices, failure))
                return -EINVAL;
        }
    }
    if (stdio && dft_message_get(request, "childless"))
        dft_message_add(choices->settings, "preload", "stdio");
    else if (stdio)
        dft_message_add(choices->settings, "warning",
                        "the stdio layer needs a program that `dftracer-ctl run` "
                        "starts, so it is off; the syscalls beneath stdio are recorded");
    return 0;
}

static int add_aggregation(const struct dft_message *request, const struct choices *choices,
                           struct failure *failure)
{
    struct aggregation_choices typed = {
        .aggregate = chosen(choices, AGGREGATE, NULL),
        .min_duration = chosen(choices, MIN_DURATION, NULL),
        .enabled = is_on(choices, AGGREGATION, false),
        .type = chosen(choices, AGGREGATION_TYPE, "FULL"),
        .file = chosen(choices, AGGREGATION_FILE, NULL),
        .interval_ms = chosen(choices, INTERVAL_MS, "1000"),
    };

    return aggregation_resolve(request, &typed, choices->settings, failure);
}

static int add_output(const struct dft_message *request, const struct choices *choices,
                      struct failure *failure)
{
    const char *log = dft_message_get(request, "log");
    const char *prefix =
        log ?: chosen(choices, OUTPUT, dft_message_get(request, "fallback_log") ?: "./trace");
    bool exact = log && names_trace_file(log);
    bool plain = ends_with(prefix, ".pfw");

    if (exact)
        dft_message_add(choices->settings, "exact", "1");
    if (chosen(choices, SPOOL, NULL))
        dft_message_add(choices->settings, "spool", chosen(choices, SPOOL, NULL));
    dft_message_addf(choices->settings, "compress", "%d",
                     exact ? !plain : is_on(choices, COMPRESS, !plain));
    return locate_output(request, prefix, choices->settings, failure);
}

static int add_data_dirs(const struct dft_message *request, const struct choices *choices,
                         struct failure *failure)
{
    const struct dft_message *items = &choices->of[DATA_DIR].items;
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
            result = ignore(locate_data_dir(request, item, choices->settings, failure), choices,
                            failure);
    }
    return result;
}

int settings_resolve(const struct dft_message *request, struct dft_message *settings,
                     struct failure *failure)
{
    CLEANUP(free_choices) struct choices choices = {.request = request, .settings = settings};
    int result = gather(request, &choices, failure);

    if (result)
        return result;
    bool enabled = is_on(&choices, ENABLE, false);

    if (dft_message_get(request, "no_output") ||
        (dft_message_get(request, "if_enabled") && !enabled))
        dft_message_add(settings, "idle", "1");
    dft_message_addf(settings, "enable", "%d", enabled);
    dft_message_addf(settings, "io", "%d",
                     is_on(&choices, IO, true) && is_on(&choices, POSIX, true));
    dft_message_addf(settings, "tids", "%d", is_on(&choices, TIDS, true));
    dft_message_addf(settings, "core_affinity", "%d", is_on(&choices, CORE_AFFINITY, false));
    result = add_time_metric(chosen(&choices, TIME_METRIC, "US"), settings, failure);
    if (result)
        result = ignore(result, &choices, failure) ?: add_time_metric("US", settings, failure);
    result = result ?: add_layers(request, &choices, failure);
    result = result ?: add_aggregation(request, &choices, failure);
    result = result ?: add_output(request, &choices, failure);
    return result ?: add_data_dirs(request, &choices, failure);
}
