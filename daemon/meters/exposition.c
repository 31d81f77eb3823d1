#include "exposition.h"

#include "accounts.h"
#include "lib/base/text.h"
#include "user_names.h"

#include <stddef.h>

#define LATENCY "dftracer_io_latency_seconds"
#define ITEM(bound) bound,

struct readings {
    size_t count;
    struct meter_reading *of;
    char **labels;
};

static void put_label(FILE *out, const char *key, const char *value, bool is_first)
{
    AUTO_FREE char *valid = valid_utf8(value);

    fprintf(out, "%s%s=\"", is_first ? "" : ",", key);
    for (const char *at = valid; *at; at++) {
        if (strchr("\\\"\n", *at))
            fputc('\\', out);
        fputc(*at == '\n' ? 'n' : *at, out);
    }
    fputc('"', out);
}

/* Pairs of key and value, up to a NULL. */
static char *labels_of(const char *const *pairs)
{
    char *text;
    size_t size;
    FILE *out = must(open_memstream(&text, &size));

    for (size_t i = 0; pairs[i]; i += 2)
        put_label(out, pairs[i], pairs[i + 1], !i);
    fclose(out);
    return text;
}

static void describe(FILE *out, const char *name, const char *type, const char *help)
{
    fprintf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static const char *type_of(const char *name)
{
    return ends_with(name, "_total") ? "counter" : "gauge";
}

/* A time is given in nanoseconds. */
static void put_value(FILE *out, const char *name, uint64_t value)
{
    if (strstr(name, "_seconds"))
        fprintf(out, " %llu.%09llu\n", value / NS_PER_SECOND, value % NS_PER_SECOND);
    else
        fprintf(out, " %lu\n", value);
}

/* Each series is there from the job's first call on the mount, so that a rate sees it rise. */
static void write_by_op(FILE *out, const struct readings *readings, const char *name, size_t offset,
                        const char *help)
{
    describe(out, name, "counter", help);
    for (size_t i = 0; i < readings->count; i++) {
        for (int op = 0; op < CALL_CLASSES; op++) {
            if (offset == offsetof(struct call_counts, bytes) && !class_moves_bytes(op))
                continue;
            fprintf(out, "%s{%s,op=\"%s\"}", name, readings->labels[i], call_class_names[op]);
            put_value(out, name, *(uint64_t *)((char *)&readings->of[i].of[op] + offset));
        }
    }
}

static void write_by_mount(FILE *out, const struct readings *readings, const char *name,
                           size_t offset, const char *help)
{
    describe(out, name, type_of(name), help);
    for (size_t i = 0; i < readings->count; i++) {
        fprintf(out, "%s{%s}", name, readings->labels[i]);
        put_value(out, name, *(uint64_t *)((char *)&readings->of[i] + offset));
    }
}

static void write_jobs(FILE *out)
{
    struct readings readings;

    readings.of = meters_read(&readings.count);
    readings.labels = must(calloc(readings.count + 1, sizeof(char *)));
    user_names_begin_round();
    for (size_t i = 0; i < readings.count; i++)
        readings.labels[i] = labels_of((const char *[]){"job_id", readings.of[i].job_id, "user",
                                                        user_name(readings.of[i].uid), "mount",
                                                        readings.of[i].mount, NULL});
    write_by_op(out, &readings, "dftracer_io_bytes_total", offsetof(struct call_counts, bytes),
                "Bytes that recorded calls have read or written.");
    write_by_op(out, &readings, "dftracer_io_calls_total", offsetof(struct call_counts, calls),
                "Recorded file calls, failed ones included.");
    write_by_op(out, &readings, "dftracer_io_errors_total", offsetof(struct call_counts, errors),
                "Recorded file calls that failed.");
    write_by_op(out, &readings, "dftracer_io_wait_seconds_total", offsetof(struct call_counts, ns),
                "Time that threads spent in file calls that have returned.");
    write_by_mount(out, &readings, "dftracer_io_mapped_bytes_total",
                   offsetof(struct meter_reading, of[CLASS_MAPPED].bytes),
                   "Bytes that mapped files have fetched from storage.");
    write_by_mount(out, &readings, "dftracer_io_stalled_calls",
                   offsetof(struct meter_reading, stalled_calls),
                   "File calls that have been under way for a second or more.");
    write_by_mount(out, &readings, "dftracer_io_longest_stall_seconds",
                   offsetof(struct meter_reading, longest_stall_ns),
                   "Age of the oldest stalled call, or 0.");
    for (size_t i = 0; i < readings.count; i++)
        free(readings.labels[i]);
    free(readings.labels);
    free(readings.of);
}

static void write_histogram(FILE *out, const char *labels, const struct latencies *latencies)
{
    static const uint64_t bounds_ns[LATENCY_BUCKETS - 1] = {LATENCY_BOUNDS(ITEM)};
    uint64_t calls = 0;

    for (size_t i = 0; i < ARRAY_SIZE(bounds_ns); i++)
        fprintf(out, LATENCY "_bucket{%s,le=\"%g\"} %lu\n", labels,
                (double)bounds_ns[i] / NS_PER_SECOND, calls += latencies->calls[i]);
    calls += latencies->calls[LATENCY_BUCKETS - 1];
    fprintf(out, LATENCY "_bucket{%s,le=\"+Inf\"} %lu\n", labels, calls);
    fprintf(out, LATENCY "_sum{%s}", labels);
    put_value(out, LATENCY, latencies->ns);
    fprintf(out, LATENCY "_count{%s} %lu\n", labels, calls);
}

static void write_mounts(FILE *out)
{
    size_t count;
    AUTO_FREE struct mount_reading *mounts = meters_read_mounts(&count);

    describe(out, LATENCY, "histogram", "How long recorded file calls took, in all jobs.");
    for (const struct mount_reading *mount = mounts; mount < mounts + count; mount++) {
        for (int op = 0; op < CALL_CLASSES; op++) {
            AUTO_FREE char *labels = labels_of((const char *[]){
                "mount", mount->mount, "fstype", mount->fstype, "op", call_class_names[op], NULL});

            write_histogram(out, labels, &mount->of[op]);
        }
    }
}

static void write_own(FILE *out, const char *name, uint64_t value, const char *help)
{
    describe(out, name, type_of(name), help);
    fputs(name, out);
    put_value(out, name, value);
}

void exposition_write(FILE *out, const struct own_figures *own)
{
    write_jobs(out);
    write_mounts(out);
    write_own(out, "dftracer_recordings", own->recordings, "Recordings that are running.");
    write_own(out, "dftracer_lost_events_total", own->lost_events,
              "Events that recordings have lost, once for each recording.");
    write_own(out, "dftracer_skipped_hooks_total", own->skipped_hooks,
              "Times that the kernel did not run one of the tracer's hooks.");
    write_own(out, "dftracer_cpu_seconds_total", own->cpu_ns,
              "CPU time of the daemon, and of its agents that have ended.");
    write_own(out, "dftracer_resident_memory_bytes", own->resident_bytes,
              "Resident memory of the daemon.");
}
