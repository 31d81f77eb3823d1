#include "dump_rules.h"

#include "lib/base/values.h"

#define LONGEST_NS (7ull * 24 * 3600 * NS_PER_SECOND)
#define LEAST_STANDSTILL_NS (500 * NS_PER_MS)

static int add_rule(char *item, const char *origin, struct dump_rules *rules,
                    struct failure *failure)
{
    const struct {
        const char *name;
        bool *is_on;
        uint64_t *ns, least_ns;
        const char *least;
    } rows[] = {
        {"slow", NULL, &rules->slow_ns, NS_PER_MS, "1ms"},
        {"stall", NULL, &rules->stall_ns, LEAST_STANDSTILL_NS, "500ms"},
        {"silence", NULL, &rules->silence_ns, LEAST_STANDSTILL_NS, "500ms"},
        {.name = "signal", .is_on = &rules->signal},
        {.name = "time-limit", .is_on = &rules->time_limit},
        {.name = "end", .is_on = &rules->end},
    };
    const char *name = trim(strsep(&item, "="));

    for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
        if (strcasecmp(name, rows[i].name) != 0)
            continue;
        if (rows[i].is_on)
            *rows[i].is_on = true;
        if (!rows[i].ns)
            return item ? fail(failure, EINVAL, "%s: %s takes no value", origin, rows[i].name) : 0;
        if (!item || parse_duration(item, rows[i].ns) || *rows[i].ns < rows[i].least_ns ||
            *rows[i].ns > LONGEST_NS)
            return fail(failure, EINVAL, "%s: %s needs a time from %s to 7d, as in %s=30s", origin,
                        rows[i].name, rows[i].least, rows[i].name);
        return 0;
    }
    return fail(failure, EINVAL,
                "%s has no trigger \"%.40s\"; choose among slow=TIME, stall=TIME, silence=TIME, "
                "signal, time-limit and end",
                origin, name);
}

int dump_rules_parse(const char *text, const char *origin, struct dump_rules *rules,
                     struct failure *failure)
{
    AUTO_FREE char *copy = copy_string(text);
    int result = 0;

    for (char *rest = copy, *item; !result && (item = strsep(&rest, ","));)
        if (*(item = trim(item)))
            result = add_rule(item, origin, rules, failure);
    return result;
}
