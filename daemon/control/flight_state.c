#include "flight_state.h"

#include "lib/base/values.h"

struct flight *flight_new(const struct dft_message *settings)
{
    if (!number_or(settings, "keep_ns", 0))
        return NULL;
    struct flight *flight = NEW(struct flight);

    flight->pause_ns = number_or(settings, "dump_pause_ns", 0) ?: number_or(settings, "keep_ns", 0);
    flight->max_dumps = number_or(settings, "max_dumps", 0);
    flight->dump_on = copy_string("");
    dft_message_foreach (rules, settings, "dump_on") {
        AUTO_FREE char *earlier = flight->dump_on;

        flight->dump_on = format_string("%s%s%.200s", earlier, *earlier ? "," : "", rules);
    }
    flight->dumps = json_array();
    pthread_mutex_init(&flight->work, NULL);
    pthread_mutex_init(&flight->mutex, NULL);
    return flight;
}

void flight_free(struct flight *flight)
{
    if (!flight)
        return;
    json_decref(flight->dumps);
    free(flight->dump_on);
    free(flight);
}
