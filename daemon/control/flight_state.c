#include "flight_state.h"

static uint64_t number_in(const struct dft_message *settings, const char *key)
{
    return strtoull(dft_message_get(settings, key) ?: "0", NULL, 10);
}

struct flight *flight_new(const struct dft_message *settings)
{
    if (!number_in(settings, "keep_ns"))
        return NULL;
    struct flight *flight = NEW(struct flight);

    flight->pause_ns = number_in(settings, "dump_pause_ns") ?: number_in(settings, "keep_ns");
    flight->max_dumps = number_in(settings, "max_dumps");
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
