#include "job_load.h"

#include <math.h>
#include <sys/param.h>

#define JOBS_OF_A_USER 3
#define ROW_FORMAT "%-10s %9s %9s %9s %10s %10s %8s  "

static const char *const counters[] = {"metadata_calls", "io_calls", "bytes_read", "bytes_written",
                                       "io_ns"};

static char *key_of(const json_t *load, bool with_job)
{
    return format_string("%lu\n%s\n%s\n%s", count_in(load, "uid"), text_in(load, "fstype"),
                         with_job ? text_in(load, "job_id") : "", text_in(load, "mount"));
}

static json_t *rates_of(const json_t *load, const json_t *before, double seconds)
{
    json_t *row = json_deep_copy(load);

    /* A job that came back under its old id counts from nothing again. */
    if (count_in(load, "io_calls") < count_in(before, "io_calls"))
        before = NULL;
    for (const char *const *key = counters; key < counters + ARRAY_SIZE(counters); key++)
        json_object_set_new(
            row, *key, json_real(MAX(real_in(load, *key) - real_in(before, *key), 0) / seconds));
    return row;
}

static void add_to_group(json_t *groups, json_t *row)
{
    AUTO_FREE char *name = key_of(row, false);
    json_t *group = json_object_get(groups, name);

    if (!group) {
        json_object_set_new(groups, name, group = json_deep_copy(row));
        json_object_set_new(group, "jobs", json_pack("[O]", row));
        return;
    }
    json_array_append(json_object_get(group, "jobs"), row);
    for (const char *const *key = counters; key < counters + ARRAY_SIZE(counters); key++)
        json_object_set_new(group, *key, json_real(real_in(group, *key) + real_in(row, *key)));
}

static json_t *ranked(json_t *groups)
{
    json_auto_t *list = json_array();
    json_t *rows = json_array(), *group;
    const char *name;
    size_t i;

    json_object_foreach (groups, name, group)
        json_array_append(list, group);
    sort_by(list, "metadata_calls", "io_ns");
    json_array_foreach (list, i, group) {
        json_t *jobs = json_object_get(group, "jobs");
        size_t count = json_array_size(jobs);

        sort_by(jobs, "metadata_calls", "io_ns");
        json_array_append(rows, group);
        for (size_t job = 0; count > 1 && job < MIN(count, JOBS_OF_A_USER); job++)
            json_array_append(rows, json_array_get(jobs, job));
    }
    return rows;
}

json_t *job_load_rows(const json_t *status, const json_t *before)
{
    double seconds = real_in(status, "job_load_seconds") - real_in(before, "job_load_seconds");
    json_auto_t *earlier = json_object(), *groups = json_object();
    json_t *load;
    size_t i;

    if (!json_object_get(status, "job_load") || !json_object_get(before, "job_load") ||
        seconds <= 0)
        return NULL;
    json_array_foreach (json_object_get(before, "job_load"), i, load) {
        AUTO_FREE char *key = key_of(load, true);

        json_object_set(earlier, key, load);
    }
    json_array_foreach (json_object_get(status, "job_load"), i, load) {
        AUTO_FREE char *key = key_of(load, true);
        json_auto_t *row = rates_of(load, json_object_get(earlier, key), seconds);

        if (real_in(row, "io_calls") > 0)
            add_to_group(groups, row);
    }
    return ranked(groups);
}

static char *job_in_words(const json_t *row)
{
    size_t jobs = json_array_size(json_object_get(row, "jobs"));

    return jobs > 1 ? format_string("%zu jobs", jobs)
                    : fitted(*text_in(row, "job_id") ? text_in(row, "job_id") : "-", 20);
}

void job_load_print(FILE *out, const json_t *rows, size_t count, int width)
{
    int used = fprintf(out, "\n" ROW_FORMAT, "USER", "JOB", "META/s", "OPS/s", "READ/s", "WRITE/s",
                       "WAIT/s");

    fputs("MOUNT\n", out);
    for (size_t i = 0; i < count && i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        bool is_group = json_object_get(row, "jobs");
        AUTO_FREE char *user = is_group ? user_name(count_in(row, "uid")) : NULL;
        AUTO_FREE char *job = job_in_words(row);
        AUTO_FREE char *whole =
            format_string("%s (%s)", text_in(row, "mount"), text_in(row, "fstype"));
        int room = width - used + 1;
        AUTO_FREE char *mount =
            fitted((int)strlen(whole) <= room ? whole : text_in(row, "mount"), room);

        fprintf(out, ROW_FORMAT "%s\n", user ?: "", job,
                COUNT(lround(real_in(row, "metadata_calls"))),
                COUNT(lround(real_in(row, "io_calls"))), BYTES(real_in(row, "bytes_read")),
                BYTES(real_in(row, "bytes_written")), TIME(real_in(row, "io_ns") / 1e9),
                is_group ? mount : "");
    }
}
