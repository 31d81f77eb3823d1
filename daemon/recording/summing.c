#include "summing.h"

#include "daemon/kernel/syscalls.h"

#include <math.h>
#include <sys/param.h>

#define STEPS_MAX 64
/* For how long a process may save up its allowance. */
#define SAVED_NS (6 * NS_PER_SECOND)

static void add_rules(struct rule **rule, const struct dft_message *settings, const char *key)
{
    struct failure failure; /* the agent has reported any */
    int count = 0;

    dft_message_foreach (text, settings, key)
        if (count++ < RULES_MAX)
            rule_add(rule, text, &failure);
}

void summing_init(struct summing *summing, struct trace_style *style,
                  const struct dft_message *settings)
{
    style->interval_ns = strtoull(dft_message_get(settings, "interval_ns") ?: "", NULL, 10);
    style->min_duration_ns = strtoull(dft_message_get(settings, "min_duration_ns") ?: "", NULL, 10);
    if (style->interval_ns)
        summing->below_ns = style->min_duration_ns ?: UINT64_MAX;
    summing->only_floods = dft_message_get(settings, "only_floods");
    summing->takes_regions = style->interval_ns && dft_message_get(settings, "sum_regions");
    add_rules(&summing->inclusion, settings, "inclusion");
    add_rules(&summing->exclusion, settings, "exclusion");
}

void summing_destroy(struct summing *summing)
{
    rule_free(&summing->inclusion);
    rule_free(&summing->exclusion);
}

static bool rules_take(const struct summing *summing, const struct rule_subject *subject)
{
    return (!summing->inclusion || rule_holds(summing->inclusion, subject)) &&
           !rule_may_hold(summing->exclusion, subject);
}

static bool is_of_flood(const struct summing *summing, const struct summable_call *call)
{
    uint64_t spent_ns = MAX(*call->spent_ns, call->event->end_ns) + summing->below_ns;

    if (spent_ns > call->event->end_ns + SAVED_NS)
        return true;
    *call->spent_ns = spent_ns;
    return false;
}

static struct rule_tag find_tag(const void *context, const char *key)
{
    const struct event *region = context;

    for (const struct arg *arg = region->args; arg < region->args + region->arg_count; arg++)
        if (strcasecmp(arg->key, key) == 0)
            return arg->type == ARG_TEXT
                       ? (struct rule_tag){arg->text, NAN}
                       : (struct rule_tag){NULL, arg->type == ARG_REAL ? arg->real
                                                                       : (double)arg->integer};
    return (struct rule_tag){NULL, NAN};
}

bool summing_takes(const struct summing *summing, const struct trace_style *style,
                   const struct summable_call *call)
{
    const struct event *event = call->event;
    uint64_t ns = event->end_ns > event->start_ns ? event->end_ns - event->start_ns : 0;
    bool is_region = event->traits & (EVENT_IS_REGION | EVENT_IS_WRAPPED);

    if (ns >= summing->below_ns)
        return false;
    if (summing->only_floods)
        return is_of_flood(summing, call);
    if (!summing->inclusion && !summing->exclusion)
        return true;
    uint64_t ts = trace_time(style, event->start_ns), dur = ns / style->unit_ns;
    struct rule_subject subject = {
        .text = {[RULE_CAT] = event->category, [RULE_NAME] = event->name, [RULE_APP] = call->app},
        .number = {[RULE_RANK] = *call->rank ? strtod(call->rank, NULL) : NAN,
                   [RULE_TS] = ts,
                   [RULE_DUR] = dur},
        .find_tag = is_region ? find_tag : NULL,
        .tags = event,
    };

    return rules_take(summing, &subject);
}

/* The rules take every call of this name that is faster. */
static uint64_t certain_below_ns(const struct summing *summing, const char *name, uint64_t unit_ns)
{
    struct rule_subject subject = {.text = {[RULE_CAT] = "POSIX", [RULE_NAME] = name}};
    double *dur = &subject.number[RULE_DUR];

    for (int step = 0; step < STEPS_MAX && isfinite(*dur) && rules_take(summing, &subject); step++)
        *dur = fmin(rule_next_step(summing->inclusion, RULE_DUR, *dur),
                    rule_next_step(summing->exclusion, RULE_DUR, *dur));
    return *dur * unit_ns < 0x1p62 ? (uint64_t)*dur * unit_ns : UINT64_MAX;
}

struct kernel_summing summing_for_kernel(const struct summing *summing,
                                         const struct trace_style *style)
{
    struct kernel_summing certain = {
        summing->below_ns, style->interval_ns, style->wall_offset_ns, {}};

    if (summing->only_floods)
        return (struct kernel_summing){};
    /* A tally's longest call stays the same for all of its interval. */
    certain.below_ns = MIN(certain.below_ns, summing->watched_ns ?: UINT64_MAX);
    for (enum rule_field field = RULE_APP; field < RULE_DUR; field++)
        if (rule_reads(summing->inclusion, field) || rule_reads(summing->exclusion, field))
            certain.below_ns = 0;
    for (unsigned nr = 0; certain.below_ns && nr < MAX_SYSCALLS; nr++) {
        const struct syscall_row *row = syscall_row(nr);
        uint64_t below_ns = row && (row->traits & TRAIT_SUMMABLE)
                                ? certain_below_ns(summing, row->name, style->unit_ns)
                                : 0;

        if (below_ns) {
            certain.calls[nr / 8] |= 1 << nr % 8;
            certain.below_ns = MIN(certain.below_ns, below_ns);
        }
    }
    return certain;
}
