#include "keeping.h"

#include "lib/base/values.h"
#include "lib/options/dump_rules.h"
#include "mistakes.h"

#define LEAST_NS NS_PER_SECOND
#define MOST_NS (24ull * 3600 * NS_PER_SECOND)
#define MEMORY_LEAST (256 << 10)
#define MEMORY_MOST (64ull << 30)
#define DUMPS_MOST 10000

static int add_time(const char *typed, const char *what, const char *key,
                    struct dft_message *settings, struct failure *failure)
{
    uint64_t ns;

    if (parse_duration(typed, &ns) || ns < LEAST_NS || ns > MOST_NS)
        return fail(failure, EINVAL, "%s is \"%s\"; use a time from 1s to 24h, such as 60s", what,
                    typed);
    dft_message_addf(settings, key, "%lu", ns);
    return 0;
}

static int add_keep_last(const char *typed, struct dft_message *settings, struct failure *failure)
{
    return add_time(typed, "--keep-last (DFTRACER_KEEP_LAST)", "keep_ns", settings, failure);
}

static int add_pause(const char *typed, struct dft_message *settings, struct failure *failure)
{
    return typed ? add_time(typed, "--dump-pause (DFTRACER_DUMP_PAUSE)", "dump_pause_ns", settings,
                            failure)
                 : 0;
}

static int add_memory(const char *typed, struct dft_message *settings, struct failure *failure)
{
    uint64_t bytes;

    if (parse_size(typed, &bytes) || bytes < MEMORY_LEAST || bytes > MEMORY_MOST)
        return fail(failure, EINVAL,
                    "--keep-memory (DFTRACER_KEEP_MEMORY) is \"%s\"; use a size from 256K to 64G, "
                    "such as 200M",
                    typed);
    dft_message_addf(settings, "keep_bytes", "%lu", bytes);
    return 0;
}

static int add_max_dumps(const char *typed, struct dft_message *settings, struct failure *failure)
{
    uint64_t count;

    if (parse_count(typed, &count) || !count || count > DUMPS_MOST)
        return fail(failure, EINVAL,
                    "--max-dumps (DFTRACER_MAX_DUMPS) is \"%s\"; use a whole number from 1 to %d",
                    typed, DUMPS_MOST);
    dft_message_addf(settings, "max_dumps", "%lu", count);
    return 0;
}

static int add_rules(const struct choices *choices, struct failure *failure)
{
    int result = 0;

    dft_message_foreach (item, &choices->of[OPTION_DUMP_ON].items, "item") {
        int mistake = result
                          ?: dump_rules_parse(item, "--dump-on (DFTRACER_DUMP_ON)",
                                              &(struct dump_rules){}, failure);

        if (!mistake)
            dft_message_add(choices->settings, "dump_on", item);
        result = result ?: choices_ignore(mistake, choices, failure);
    }
    return result;
}

/* A variable may be meant for other commands, but a flag is meant for this one. */
static int refuse_stray_flags(const struct choices *choices, struct failure *failure)
{
    static const enum option_id ids[] = {OPTION_KEEP_MEMORY, OPTION_DUMP_ON, OPTION_DUMP_PAUSE,
                                         OPTION_MAX_DUMPS};

    for (size_t i = 0; i < ARRAY_SIZE(ids); i++)
        if (choices->of[ids[i]].source == FROM_FLAG)
            return choices_ignore(fail(failure, EINVAL, "%s needs --keep-last; add --keep-last 60s",
                                       option_rows[ids[i]].flag),
                                  choices, failure);
    return 0;
}

int keeping_resolve(const struct choices *choices, struct failure *failure)
{
    const char *typed = chosen(choices, OPTION_KEEP_LAST);

    if (!typed || strcasecmp(typed, "off") == 0)
        return refuse_stray_flags(choices, failure);
    /* Whoever asked for this does not expect a full trace to fill their disk. */
    int result = add_keep_last(typed, choices->settings, failure);

    if (result)
        result = forgive(result, failure, "60s are kept", choices->request, choices->settings)
                     ?: add_keep_last("60s", choices->settings, failure);
    result = result ?: choices_add(choices, OPTION_KEEP_MEMORY, add_memory, failure);
    result = result ?: choices_add(choices, OPTION_DUMP_PAUSE, add_pause, failure);
    result = result ?: choices_add(choices, OPTION_MAX_DUMPS, add_max_dumps, failure);
    return result ?: add_rules(choices, failure);
}
