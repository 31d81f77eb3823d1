#include "sampling.h"

#include "lib/base/values.h"
#include "lib/options/settings.h"

#define MIN_WAIT_LEAST_NS 10000
#define MIN_WAIT_MOST_NS (3600 * NS_PER_SECOND)

static int add_min_wait(const char *typed, struct dft_message *settings, struct failure *failure)
{
    uint64_t ns;

    /* A bare number would be seconds, where most people mean milliseconds. */
    if (parse_duration(typed, &ns) || !typed[strspn(typed, "0123456789.")] ||
        ns < MIN_WAIT_LEAST_NS || ns > MIN_WAIT_MOST_NS)
        return fail(failure, EINVAL,
                    "--min-wait (DFTRACER_MIN_WAIT) is \"%s\"; use a time from 10us to 1h with its "
                    "unit, such as 5ms",
                    typed);
    dft_message_addf(settings, "min_wait_ns", "%lu", ns);
    return 0;
}

static int add_sample_rate(const char *typed, struct dft_message *settings, struct failure *failure)
{
    uint64_t rate;

    if (parse_count(typed, &rate) || rate > SAMPLE_RATE_MAX)
        return fail(failure, EINVAL,
                    "--sample-rate (DFTRACER_SAMPLE_RATE) is \"%s\"; use a whole number of samples "
                    "a second, from 0 to %d",
                    typed, SAMPLE_RATE_MAX);
    dft_message_addf(settings, "sample_rate", "%lu", rate);
    return 0;
}

int sampling_resolve(const struct choices *choices, struct failure *failure)
{
    return choices_add(choices, OPTION_MIN_WAIT, add_min_wait, failure)
               ?: choices_add(choices, OPTION_SAMPLE_RATE, add_sample_rate, failure);
}
