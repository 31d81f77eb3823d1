#include "rates.h"

#include "daemon.h"
#include "figures.h"
#include "job_load.h"

#include <sys/param.h>

#define NOISE 0.005 /* the totals and the rows are not read at one instant */

static const char *const counters[] = {"bytes_read", "bytes_written", "io_calls",
                                       "io_ns",      "async_ns",      "fault_ns",
                                       "stdio_ns",   "storage_bytes", "bytes_of_known_source",
                                       "mapped_ns"};

/* Gives `item` a `rate` object of its counters' growth for each second. */
static void add_rate(json_t *item, const json_t *before, double seconds)
{
    json_t *rate = json_object();

    for (size_t i = 0; i < ARRAY_SIZE(counters); i++) {
        double growth = real_in(item, counters[i]) - real_in(before, counters[i]);

        json_object_set_new(rate, counters[i], json_real(MAX(growth, 0) / MAX(seconds, 1e-3)));
    }
    json_object_set_new(item, "bandwidth",
                        json_real(real_in(rate, "bytes_read") + real_in(rate, "bytes_written")));
    json_object_set(item, "operations", json_object_get(rate, "io_calls"));
    json_object_set_new(item, "rate", rate);
}

static const char *key_text(char number[FIGURE_SIZE], const json_t *item, const char *key)
{
    return json_string_value(json_object_get(item, key))
               ?: format_count(number, count_in(item, key));
}

static json_t *index_by(const json_t *list, const char *key)
{
    json_t *index = json_object(), *item;
    char number[FIGURE_SIZE];
    size_t i;

    json_array_foreach (list, i, item)
        json_object_set(index, key_text(number, item, key), item);
    return index;
}

/* What the recording did beyond the rows of the list, or NULL if that is next to nothing. */
static json_t *remainder_of(const json_t *recording, const json_t *rows)
{
    const json_t *total = json_object_get(recording, "rate"), *row;
    json_auto_t *left = json_object();
    size_t i;

    for (const char *const *key = counters; key < counters + ARRAY_SIZE(counters); key++) {
        double rate = real_in(total, *key);

        json_array_foreach (rows, i, row)
            rate -= real_in(json_object_get(row, "rate"), *key);
        json_object_set_new(left, *key, json_real(rate < NOISE * real_in(total, *key) ? 0 : rate));
    }
    add_rate(left, NULL, 1);
    json_object_set(left, "id", json_object_get(recording, "id"));
    return real_in(left, "bandwidth") + real_in(left, "operations") > 0 ? json_incref(left) : NULL;
}

static double interval_of(const json_t *recording, const json_t *before)
{
    return real_in(recording, "seconds") - real_in(before, "seconds");
}

static uint64_t ended_in(const json_t *recording)
{
    uint64_t live = json_array_size(json_object_get(recording, "processes"));

    return MAX(count_in(recording, "process_count"), live) - live;
}

/* With no `before`, the rates are those since the recording began. */
static void add_process_rates(json_t *recording, const json_t *before)
{
    json_auto_t *earlier = index_by(json_object_get(before, "processes"), "pid");
    json_t *rows = json_object_get(recording, "processes"), *row;
    char number[FIGURE_SIZE];
    size_t i;

    json_array_foreach (rows, i, row) {
        json_object_set(row, "id", json_object_get(recording, "id"));
        if (!json_object_get(row, "uid"))
            json_object_set(row, "uid", json_object_get(recording, "uid"));
        add_rate(row, json_object_get(earlier, key_text(number, row, "pid")),
                 interval_of(recording, before));
    }
    json_t *shown = json_copy(rows);

    if (ended_in(recording) > ended_in(before) && (row = remainder_of(recording, rows))) {
        json_object_set_new(
            row, "app", json_sprintf("(%s ended)", COUNT(ended_in(recording) - ended_in(before))));
        json_array_append_new(shown, row);
    }
    json_object_set_new(recording, "process_rows", shown);
}

/* Of a list that is cut short, only the files in use get a row, and one more row has the rest. */
static void add_file_rates(json_t *recording, const json_t *before)
{
    json_auto_t *earlier = index_by(json_object_get(before, "files"), "path");
    json_t *files = json_object_get(recording, "files"), *shown = json_array(), *row;
    bool is_cut = json_array_size(files) >= STATUS_FILES_MAX;
    double seconds = interval_of(recording, before);
    const char *folder = text_in(recording, "other_files_folder");
    size_t i;

    json_array_foreach (files, i, row) {
        const json_t *old = json_object_get(earlier, text_in(row, "path"));
        bool is_new =
            json_object_size(earlier) < STATUS_FILES_MAX ||
            (json_object_get(row, "age_seconds") && real_in(row, "age_seconds") < seconds);

        /* Any other may have been busy for any length of time. */
        if (!old && !is_new)
            continue;
        json_object_set(row, "id", json_object_get(recording, "id"));
        add_rate(row, old, seconds);
        if (!is_cut || real_in(row, "bandwidth") + real_in(row, "operations") > 0)
            json_array_append(shown, row);
    }
    if (is_cut && (row = remainder_of(recording, shown))) {
        json_object_set_new(row, "path",
                            *folder ? json_sprintf("(other files, most in %s)", folder)
                                    : json_string("(other files)"));
        json_array_append_new(shown, row);
    }
    json_object_set_new(recording, "file_rows", shown);
}

int rates_sample(json_t **last, uint64_t id, struct failure *failure)
{
    json_auto_t *status = NULL, *earlier = index_by(json_object_get(*last, "recordings"), "id");
    json_auto_t *recordings = json_array();
    int result = daemon_ask_status(&status, failure);
    char number[FIGURE_SIZE];
    json_t *recording;
    size_t i;

    if (result)
        return result;
    json_array_foreach (json_object_get(status, "recordings"), i, recording) {
        const json_t *before = json_object_get(earlier, key_text(number, recording, "id"));

        if (id && count_in(recording, "id") != id)
            continue;
        add_rate(recording, before, interval_of(recording, before));
        add_process_rates(recording, before);
        add_file_rates(recording, before);
        json_array_append(recordings, recording);
    }
    json_object_set(status, "recordings", recordings);
    if (!id)
        json_object_set_new(status, "job_rows", job_load_rows(status, *last));
    json_decref(*last);
    *last = json_incref(status);
    if (id && !json_array_size(recordings))
        return fail(failure, ENOENT, "you have no recording %lu; see `dftracer-ctl status`", id);
    return 0;
}

json_t *rates_total(const json_t *recordings)
{
    json_t *total = json_object(), *recording;
    size_t i;

    for (const char *const *key = counters; key < counters + ARRAY_SIZE(counters); key++) {
        double sum = 0;

        json_array_foreach (recordings, i, recording)
            sum += real_in(json_object_get(recording, "rate"), *key);
        json_object_set_new(total, *key, json_real(sum));
    }
    return total;
}
