#include "aggregation.h"

#include "lib/base/rules.h"
#include "lib/base/values.h"
#include "lib/base/yaml_file.h"
#include "locations.h"
#include "mistakes.h"

#define KEPT_WHOLE "the calls that it could concern are kept whole"
#define NONE_SUMMED "no call is summed"
#define INTERVAL_MIN_NS NS_PER_MS
#define INTERVAL_MAX_NS (86400 * NS_PER_SECOND)

/* Calls that are faster than this, and that come more often, are a flood. */
#define FLOOD_GAP_NS 200000

/* As typed. Those with no fallback may be NULL. */
struct aggregation_choices {
    const char *aggregate, *min_duration, *type, *file, *interval_ms;
    bool regions;
};

struct rule_file {
    const struct dft_message *request;
    struct dft_message *settings;
    int count;
    bool is_for_regions;
};

static bool is_no_call(const char *name)
{
    static const char *const calls[] = {
#define SYSCALL(syscall, x86_64, aarch64, name, ...) #name,
#include "bpf/syscall_table.h"
    };

    for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
        if (strcasecmp(name, calls[i]) == 0)
            return false;
    return true;
}

/* What is right for DFTracer and beyond us is never refused. */
static int do_without(int result, const struct failure *failure, const char *instead,
                      const struct dft_message *request, struct dft_message *settings)
{
    if (result != -ENOTSUP)
        return forgive(result, failure, instead, request, settings);
    dft_message_addf(settings, "warning", "%s (%s)", failure->text, instead);
    return 0;
}

static int take_rule(void *context, const char *key, const char *value, const char *place,
                     struct failure *failure)
{
    CLEANUP(rule_free) struct rule *rule = NULL;
    struct rule_file *file = context;
    struct failure mistake;

    if (!equals(key, "inclusion") && !equals(key, "exclusion"))
        return fail(failure, EINVAL, "%s: %s is no list of rules; use inclusion or exclusion",
                    place, key);
    if (!value[strspn(value, " \t")])
        return 0;
    if (++file->count > RULES_MAX)
        return fail(failure, ENOTSUP, "%s: more than %d rules; join some with OR", place,
                    RULES_MAX);
    int result = rule_add(&rule, value, &mistake);

    dft_message_addf(file->settings, key, "%.*s", RULE_LENGTH_MAX + 1, value);
    /* Regions have tags, and any name. */
    if (file->is_for_regions && !rule_has_doubt(rule))
        return 0;
    if (result)
        return do_without(fail(failure, -result, "%s: %s", place, mistake.text), failure,
                          KEPT_WHOLE, file->request, file->settings);
    const char *stranger = rule_find_name(rule, is_no_call);

    if (stranger)
        dft_message_addf(file->settings, "warning", "%s: no call is named %s in these traces",
                         place, stranger);
    return 0;
}

static int add_rules(const struct dft_message *request, const struct aggregation_choices *typed,
                     struct dft_message *settings, struct failure *failure)
{
    bool selective = strcasecmp(typed->type, "SELECTIVE") == 0;
    AUTO_FREE char *path = NULL;

    if (!selective && strcasecmp(typed->type, "FULL"))
        return fail(failure, EINVAL,
                    "DFTRACER_AGGREGATION_TYPE (aggregation.type) is \"%s\"; use FULL or SELECTIVE",
                    typed->type);
    if (typed->file && !selective)
        dft_message_addf(settings, "warning",
                         "the rules in %s are not used; set DFTRACER_AGGREGATION_TYPE=SELECTIVE",
                         typed->file);
    if (!typed->file || !selective)
        return 0;
    struct rule_file file = {request, settings, 0, typed->regions};
    int result = expand_home(request, typed->file, &path, failure)
                     ?: yaml_file_read(path, take_rule, &file, failure);

    if (!result && !file.count)
        dft_message_addf(settings, "warning", "%s has no rules, so every call is summed", path);
    return result;
}

static int read_interval(const struct aggregation_choices *typed, uint64_t *ns,
                         struct failure *failure)
{
    AUTO_FREE char *in_ms = format_string("%sms", typed->interval_ms);

    if (parse_duration(typed->aggregate ?: in_ms, ns) || *ns < INTERVAL_MIN_NS ||
        *ns > INTERVAL_MAX_NS)
        return fail(failure, EINVAL, "%s is \"%s\"; use an interval from 1ms to 24h, such as %s",
                    typed->aggregate ? "--aggregate (DFTRACER_AGGREGATE)"
                                     : "DFTRACER_TRACE_INTERVAL_MS (features.interval)",
                    typed->aggregate ?: typed->interval_ms, typed->aggregate ? "10s" : "1000");
    return 0;
}

static int read_min_duration(const char *typed, uint64_t *ns, struct failure *failure)
{
    /* A bare number would be seconds, where most people mean microseconds. */
    if (typed && (parse_duration(typed, ns) || !*ns || !typed[strspn(typed, "0123456789.")]))
        return fail(failure, EINVAL,
                    "--min-duration (DFTRACER_MIN_DURATION) is \"%s\"; use a time with its unit, "
                    "such as 500us",
                    typed);
    return 0;
}

static int warn_if_unused(const struct aggregation_choices *typed, struct dft_message *settings)
{
    if (typed->file)
        dft_message_addf(settings, "warning",
                         "the rules in %s are not used; set DFTRACER_ENABLE_AGGREGATION=1",
                         typed->file);
    if (typed->regions)
        dft_message_add(settings, "warning",
                        "--sum-regions (DFTRACER_SUM_REGIONS) sums nothing by itself; add "
                        "--aggregate or --min-duration");
    return 0;
}

static void sum_floods(struct dft_message *settings)
{
    dft_message_addf(settings, "min_duration_ns", "%d", FLOOD_GAP_NS);
    dft_message_addf(settings, "interval_ns", "%llu", NS_PER_SECOND);
    dft_message_add(settings, "only_floods", "1");
}

int aggregation_resolve(const struct choices *choices, struct failure *failure)
{
    const struct dft_message *request = choices->request;
    struct dft_message *settings = choices->settings;
    struct aggregation_choices typed = {
        .aggregate = chosen(choices, OPTION_AGGREGATE),
        .min_duration = chosen(choices, OPTION_MIN_DURATION),
        .type = chosen(choices, OPTION_AGGREGATION_TYPE),
        .file = chosen(choices, OPTION_AGGREGATION_FILE),
        .interval_ms = chosen(choices, OPTION_INTERVAL_MS),
        .regions = is_on(choices, OPTION_SUM_REGIONS),
    };
    uint64_t min_duration_ns = 0, interval_ns = 0;

    if (!typed.aggregate && !typed.min_duration && !is_on(choices, OPTION_AGGREGATION)) {
        if (equals(dft_message_get(request, "sum_floods"), "1"))
            sum_floods(settings);
        return warn_if_unused(&typed, settings);
    }
    int result = read_min_duration(typed.min_duration, &min_duration_ns, failure)
                     ?: read_interval(&typed, &interval_ns, failure)
                     ?: add_rules(request, &typed, settings, failure);

    if (result)
        return do_without(result, failure, NONE_SUMMED, request, settings);
    dft_message_addf(settings, "min_duration_ns", "%lu", min_duration_ns);
    dft_message_addf(settings, "interval_ns", "%lu", interval_ns);
    if (typed.regions)
        dft_message_add(settings, "sum_regions", "1");
    return 0;
}
