/* `dftracer-ctl top`: rates from the difference between two statuses. */
#include "commands.h"
#include "daemon.h"
#include "figures.h"
#include "job_load.h"
#include "lib/base/values.h"
#include "screen.h"

#include <limits.h>
#include <math.h>
#include <sys/param.h>

#define INTERVAL_NS NS_PER_SECOND
#define NOISE 0.005     /* the totals and the rows are not read at one instant */
#define WIDE_COLUMNS 96 /* a narrower terminal has no room for QD and LOST */
#define RATES_FORMAT "%10s %10s %9s %8s %5s"
#define RATES_HEADINGS "READ/s", "WRITE/s", "OPS/s", "LATENCY", "CACHE"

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

/* Replaces `last` by the present status, with rates, and with recording `id` alone if given. */
static int sample(json_t **last, uint64_t id, struct failure *failure)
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

static json_t *gather(const json_t *recordings, const char *list)
{
    json_t *all = json_array(), *recording;
    size_t i;

    json_array_foreach (recordings, i, recording)
        json_array_extend(all, json_object_get(recording, list));
    sort_by(all, "bandwidth", "operations");
    return all;
}

/* Readahead can fetch more than was read. */
static const char *format_cached(char text[FIGURE_SIZE], const json_t *rate)
{
    double known = real_in(rate, "bytes_of_known_source");

    if (known <= 0)
        return real_in(rate, "bytes_read") > 0 ? "?" : "-";
    snprintf(text, FIGURE_SIZE, "%.0f%%", 100 * MAX(1 - real_in(rate, "storage_bytes") / known, 0));
    return text;
}

static void print_rates(FILE *out, const json_t *item)
{
    const json_t *rate = json_object_get(item, "rate");
    double calls = real_in(rate, "io_calls"),
           ns = real_in(rate, "io_ns") + real_in(rate, "async_ns");
    char cached[FIGURE_SIZE];

    fprintf(out, RATES_FORMAT, BYTES(real_in(rate, "bytes_read")),
            BYTES(real_in(rate, "bytes_written")), COUNT(lround(calls)),
            calls > 0 ? TIME(ns / calls / 1e9) : "-", format_cached(cached, rate));
}

static json_t *total_rate(const json_t *recordings)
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

static void print_totals(FILE *out, const json_t *recordings, size_t stalls)
{
    json_auto_t *rate = total_rate(recordings);
    char cached[FIGURE_SIZE];
    const json_t *recording;
    uint64_t lost = 0, processes = 0;
    size_t i;

    json_array_foreach (recordings, i, recording) {
        lost += count_in(recording, "lost_events");
        processes += json_array_size(json_object_get(recording, "processes"));
    }
    fprintf(out, "recordings: %zu   processes: %s   stalled calls: %s   lost events: %s\n",
            json_array_size(recordings), COUNT(processes), COUNT(stalls), COUNT(lost));
    fprintf(out, "read: %s/s   from cache: %s   write: %s/s   operations: %s/s\n",
            BYTES(real_in(rate, "bytes_read")), format_cached(cached, rate),
            BYTES(real_in(rate, "bytes_written")), COUNT(lround(real_in(rate, "io_calls"))));
    fprintf(out, "time/s in syscalls: %s   async: %s   faults: %s   stdio: %s\n",
            TIME(real_in(rate, "io_ns") / 1e9), TIME(real_in(rate, "async_ns") / 1e9),
            TIME(MAX(real_in(rate, "fault_ns"), real_in(rate, "mapped_ns")) / 1e9),
            TIME(real_in(rate, "stdio_ns") / 1e9));
}

static void print_processes(FILE *out, const json_t *processes, size_t rows, int width)
{
    bool is_wide = width >= WIDE_COLUMNS;
    int used = fprintf(out, "\n%3s %7s " RATES_FORMAT "%s  %-8s ", "ID", "PID", RATES_HEADINGS,
                       is_wide ? "  QD  LOST" : "", "USER");

    fputs("PROGRAM\n", out);
    for (size_t i = 0; i < rows && i < json_array_size(processes); i++) {
        const json_t *process = json_array_get(processes, i);
        AUTO_FREE char *name = fitted(text_in(process, "app"), width - used + 1);
        AUTO_FREE char *user =
            json_object_get(process, "uid") ? user_name(count_in(process, "uid")) : NULL;

        if (json_object_get(process, "pid"))
            fprintf(out, "%3lu %7lu ", count_in(process, "id"), count_in(process, "pid"));
        else
            fprintf(out, "%3lu %7s ", count_in(process, "id"), "-");
        print_rates(out, process);
        if (is_wide)
            fprintf(out, " %3lu %5s", count_in(process, "queue_depth"),
                    COUNT(count_in(process, "lost_events")));
        fprintf(out, "  %-8s %s\n", user ?: "", name);
    }
}

static void print_files(FILE *out, const json_t *files, size_t rows, int width)
{
    int used = fprintf(out, "\n%3s " RATES_FORMAT "  ", "ID", RATES_HEADINGS);

    fputs("FILE\n", out);
    for (size_t i = 0; i < rows && i < json_array_size(files); i++) {
        const json_t *file = json_array_get(files, i);
        AUTO_FREE char *path = fitted(text_in(file, "path"), width - used + 1);

        fprintf(out, "%3lu ", count_in(file, "id"));
        print_rates(out, file);
        fprintf(out, "  %s\n", path);
    }
}

/* Those that have been in their innermost region for longest come first. */
static json_t *threads_in_regions(const json_t *processes)
{
    json_t *all = json_array(), *process, *thread;
    size_t i, j;

    json_array_foreach (processes, i, process) {
        json_array_foreach (json_object_get(process, "threads_in_regions"), j, thread) {
            json_object_set(thread, "id", json_object_get(process, "id"));
            json_object_set(thread, "pid", json_object_get(process, "pid"));
            json_array_append(all, thread);
        }
    }
    sort_by(all, "age_seconds", "tid");
    return all;
}

static void print_regions(FILE *out, const json_t *threads, size_t rows, int width)
{
    int used = fprintf(out, "\n%3s %7s %7s %8s  ", "ID", "PID", "THREAD", "FOR");

    fputs("REGION\n", out);
    for (size_t i = 0; i < rows; i++) {
        const json_t *thread = json_array_get(threads, i);
        AUTO_FREE char *regions = regions_in_words(thread);
        AUTO_FREE char *text = fitted(regions, width - used + 1);

        fprintf(out, "%3lu %7lu %7lu %8s  %s\n", count_in(thread, "id"), count_in(thread, "pid"),
                count_in(thread, "tid"), TIME(real_in(thread, "age_seconds")), text);
    }
}

/*
 * Jobs get up to half of the rows, stalls a third of the rest, regions a third of the rest again,
 * and processes half of what is left unless files need fewer.
 */
static void print_frame(FILE *out, const json_t *status, struct screen_size size)
{
    const json_t *recordings = json_object_get(status, "recordings");
    const json_t *jobs = json_object_get(status, "job_rows");
    json_auto_t *stalls = stalls_of(recordings), *processes = gather(recordings, "process_rows");
    json_auto_t *files = gather(recordings, "file_rows");
    json_auto_t *threads = threads_in_regions(processes);
    size_t headings = 7 + (json_array_size(stalls) ? 2 : 0) + (json_array_size(threads) ? 2 : 0) +
                      (json_array_size(jobs) ? 2 : 0);
    size_t rows = MAX((size_t)size.rows, headings + 3) - headings;
    size_t job_rows = MIN(json_array_size(jobs), rows / 2);

    rows -= job_rows;
    size_t stall_rows = MIN(json_array_size(stalls), rows / 3);

    rows -= stall_rows;
    size_t region_rows = MIN(json_array_size(threads), rows / 3);

    rows -= region_rows;
    size_t process_rows =
        MIN(json_array_size(processes), rows - MIN(json_array_size(files), rows / 2));

    print_totals(out, recordings, json_array_size(stalls));
    if (job_rows)
        job_load_print(out, jobs, job_rows, size.columns);
    if (stall_rows) {
        fputc('\n', out);
        print_stalls(out, stalls, stall_rows, size.columns);
    }
    if (region_rows)
        print_regions(out, threads, region_rows, size.columns);
    print_processes(out, processes, process_rows, size.columns);
    print_files(out, files, rows - process_rows, size.columns);
}

static void draw(const json_t *status)
{
    AUTO_FREE char *lines = NULL;
    size_t size;
    FILE *out = must(open_memstream(&lines, &size));

    print_frame(out, status, screen_size());
    fclose(out);
    screen_show(lines);
}

static int watch(json_t **status, uint64_t id, struct failure *failure)
{
    enum screen_event event = SCREEN_TIMEOUT;
    int result = 0;

    screen_enter();
    while (!result && event != SCREEN_QUIT) {
        uint64_t deadline_ns = now_ns() + INTERVAL_NS;

        do
            draw(*status);
        while ((event = screen_wait(deadline_ns)) == SCREEN_REDRAW);
        result = event == SCREEN_QUIT ? 0 : sample(status, id, failure);
    }
    screen_leave();
    return result;
}

static int print_one_interval(json_t **status, uint64_t id, struct failure *failure)
{
    sleep(INTERVAL_NS / NS_PER_SECOND);
    int result = sample(status, id, failure);

    if (!result)
        print_frame(stdout, *status, (struct screen_size){INT_MAX, INT_MAX / 2});
    return result;
}

int top_main(struct options *options)
{
    const char *typed = options->operands[0];
    json_auto_t *status = NULL;
    struct failure failure;
    uint64_t id = 0;
    int result = 0;

    if (typed && options->operands[1])
        result = fail(&failure, EINVAL, "top takes at most one id; see `dftracer-ctl --help`");
    else if (typed)
        result = check_number(typed, "a recording's id", &failure) ?: parse_count(typed, &id);
    if (result || sample(&status, id, &failure))
        return report_failure(&failure);
    result = (isatty(STDOUT_FILENO) ? watch : print_one_interval)(&status, id, &failure);
    if (result == -ENOENT) {
        say("recording %lu has ended", id);
        return 0;
    }
    return result ? report_failure(&failure) : 0;
}
