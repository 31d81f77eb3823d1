/* `dftracer-ctl top`: draws the rates, once or every second. */
#include "commands.h"
#include "daemon.h"
#include "figures.h"
#include "job_load.h"
#include "lib/base/values.h"
#include "rates.h"
#include "screen.h"

#include <limits.h>
#include <math.h>
#include <sys/param.h>

#define INTERVAL_NS NS_PER_SECOND
#define WIDE_COLUMNS 96 /* a narrower terminal has no room for QD and LOST */
#define RATES_FORMAT "%10s %10s %9s %8s %5s"
#define RATES_HEADINGS "READ/s", "WRITE/s", "OPS/s", "LATENCY", "CACHE"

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

static void print_totals(FILE *out, const json_t *recordings, size_t stalls)
{
    json_auto_t *rate = rates_total(recordings);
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
        result = event == SCREEN_QUIT ? 0 : rates_sample(status, id, failure);
    }
    screen_leave();
    return result;
}

static int print_one_interval(json_t **status, uint64_t id, struct failure *failure)
{
    sleep(INTERVAL_NS / NS_PER_SECOND);
    int result = rates_sample(status, id, failure);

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
    if (result || rates_sample(&status, id, &failure))
        return report_failure(&failure);
    result = (isatty(STDOUT_FILENO) ? watch : print_one_interval)(&status, id, &failure);
    if (result == -ENOENT) {
        say("recording %lu has ended", id);
        return 0;
    }
    return result ? report_failure(&failure) : 0;
}
