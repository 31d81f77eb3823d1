/* A summary as the lines of a trace. What ranks a job comes first, so a reader may stop early. */
#include "daemon/pfw/sums.h"
#include "lib/options/settings.h"
#include "state.h"
#include "summary.h"

#include <sys/param.h>

#define LINE_ROOM (16 << 10)
#define NS_PER_US 1000
#define INTERVALS_KEPT 4 /* before folders go */
#define SHIFT_MAX 32     /* one interval then holds any job */

struct page {
    struct summary *summary;
    char *text;
    size_t size, capacity;
    uint64_t host_hash;
    unsigned last_id;
};

static char *begin_line(struct page *page, const char *name, const char *category, char phase)
{
    if (page->size + LINE_ROOM > page->capacity) {
        page->capacity = 2 * page->capacity + LINE_ROOM;
        page->text = must(realloc(page->text, page->capacity));
    }
    char *out = PUT(page->text + page->size, "{");

    if (phase == 'X')
        out = PUT(put_unsigned(PUT(out, "\"id\":"), ++page->last_id), ",");
    out = put_string_arg(put_string(PUT(out, "\"name\":"), name), "cat", category);
    out = PUT(out, ",\"pid\":0,\"tid\":0,\"ph\":\"");
    *out++ = phase;
    return PUT(put_hash(PUT(out, "\",\"args\":{\"hhash\":\""), page->host_hash), "\"");
}

static void end_line(struct page *page, char *out)
{
    page->size = PUT(out, "}\n") - page->text;
}

static char *begin_note(struct page *page, const char *kind, const char *name, const char *value)
{
    char *out = put_string_arg(begin_line(page, kind, "dftracer", 'M'), "name", name);

    return put_string_arg(out, "value", value);
}

static void end_note(struct page *page, char *out)
{
    end_line(page, PUT(out, "}"));
}

static void end_event(struct page *page, char *out, uint64_t start_ns, uint64_t end_ns)
{
    out = put_number_arg(PUT(out, "}"), "dur", end_ns / NS_PER_US - start_ns / NS_PER_US);
    end_line(page, put_number_arg(out, "ts", start_ns / NS_PER_US));
}

static char *put_unless_zero(char *out, const char *key, uint64_t number)
{
    return number ? put_number_arg(out, key, number) : out;
}

static char *begin_hashed(struct page *page, const char *kind, const char *name, uint64_t hash)
{
    char digits[HASH_DIGITS + 1] = "";

    put_hash(digits, hash);
    return begin_note(page, kind, name, digits);
}

static uint64_t write_hashed(struct page *page, const char *kind, const char *name)
{
    uint64_t hash = hash_text(name, strlen(name));

    end_note(page, begin_hashed(page, kind, name, hash));
    return hash;
}

static uint64_t interval_start_us(const struct axis *axis, unsigned interval)
{
    return ((axis->first + interval) << axis->shift) * (NS_PER_SECOND / NS_PER_US);
}

static uint64_t lost_events(const struct summary *summary)
{
    uint64_t events = 0;

    for (size_t i = 0; i < summary->losses.count; i++)
        events += summary->losses.list[i].events;
    return events;
}

/* As it is being written. */
struct standing {
    uint64_t time_ns;
    struct omissions omissions;
    const char *reason;
    bool is_complete;
};

static void write_head(struct page *page, const struct standing *standing)
{
    const struct summary *summary = page->summary;
    char *out = begin_note(page, "summary", "job_id", summary->job_id);

    out = put_number_arg(put_string_arg(out, "host", summary->style->host), "uid", summary->uid);
    for (size_t i = 0; i < summary->fact_count; i++)
        out = put_string_arg(out, summary->facts[i].key, summary->facts[i].value);
    out = put_number_arg(out, "start_us", summary->start_ns / NS_PER_US);
    out = put_number_arg(out, "end_us", standing->time_ns / NS_PER_US);
    out = put_number_arg(out, "complete", standing->is_complete);
    if (standing->reason)
        out = put_string_arg(out, "reason", standing->reason);
    out = put_number_arg(out, "first_interval_us", interval_start_us(&summary->axis, 0));
    out = put_number_arg(out, "interval_s", 1ull << summary->axis.shift);
    out = put_number_arg(out, "intervals", summary->axis.count);
    out = put_number_arg(out, "slow_ns", summary->style->min_duration_ns);
    out = put_number_arg(out, "lost_events", lost_events(summary));
    out = put_number_arg(out, "left_out_processes", standing->omissions.left_out_processes);
    out = put_number_arg(out, "unsupported_calls", standing->omissions.unsupported_calls);
    out = put_unless_zero(out, "skipped_hooks", standing->omissions.skipped_hooks);
    out = put_number_arg(out, "gap_ns", summary->gap_ns);
    end_note(page, put_number_arg(out, "summary_format", SUMMARY_FORMAT));
}

static char *put_array(char *out, const char *key, const uint64_t *numbers, size_t count)
{
    while (count && !numbers[count - 1])
        count--;
    out = PUT(put_key(out, key), "[");
    for (size_t i = 0; i < count; i++)
        out = put_unsigned(i ? PUT(out, ",") : out, numbers[i]);
    return PUT(out, "]");
}

static char *put_profile(char *out, const struct profile *profile)
{
    out = put_number_arg(out, "calls", profile->counts.calls);
    out = put_number_arg(out, "errors", profile->counts.errors);
    out = put_number_arg(out, "bytes", profile->counts.bytes);
    out = put_number_arg(out, "ns", profile->counts.ns);
    out = put_number_arg(out, "async_ns", profile->async_ns);
    out = put_number_arg(out, "max_ns", profile->most_ns);
    out = put_array(out, "latencies", profile->latencies, LATENCY_BUCKETS);
    out = put_array(out, "sizes", profile->sizes, SIZE_BUCKETS);
    out = put_array(out, "calls_over_time", profile->calls_over_time, INTERVALS);
    out = put_array(out, "bytes_over_time", profile->bytes_over_time, INTERVALS);
    return put_array(out, "ns_over_time", profile->ns_over_time, INTERVALS);
}

static void write_mount(struct page *page, unsigned number, enum call_class op)
{
    const struct mount_row *mount = &page->summary->mounts[number];
    struct profile total = {};

    for (struct folder_row *folder = page->summary->folders; folder; folder = folder->hh.next)
        if (folder->mount == number && folder->profiles[op])
            profile_add(&total, folder->profiles[op]);
    if (!total.counts.calls)
        return;
    char *out = begin_note(page, "summary_mount", mount->path, call_class_names[op]);

    end_note(page, put_profile(put_string_arg(out, "fstype", mount->fstype), &total));
}

static void write_program(struct page *page, const struct usage_row *row)
{
    char *out = begin_note(page, "summary_program", row->program, "");

    out = put_number_arg(out, "processes", row->usage.count);
    out = put_number_arg(out, "process_ns", row->usage.life_ns);
    out = put_number_arg(out, "calls", row->usage.calls);
    out = put_number_arg(out, "bytes", row->usage.bytes);
    out = put_number_arg(out, "io_ns", row->usage.io_ns);
    end_note(page, put_number_arg(out, "most_io_ns", row->usage.most_io_ns));
}

static void write_threads(struct page *page, const struct usage_row *row)
{
    const struct usage *usage = &row->usage;
    uint64_t runnable_ns = page->summary->lacks_runnable ? 0 : usage->runnable_ns;
    uint64_t awake_ns = usage->running_ns + runnable_ns;
    char *out = begin_note(page, "summary_threads", row->program, row->thread);

    out = put_number_arg(out, "threads", usage->count);
    out = put_number_arg(out, "running_ns", usage->running_ns);
    if (!page->summary->lacks_runnable)
        out = put_number_arg(out, "runnable_ns", runnable_ns);
    end_note(page, put_number_arg(out, "sleeping_ns", MAX(usage->life_ns, awake_ns) - awake_ns));
}

static void write_usage(struct page *page, const struct usage_table *table,
                        void (*write_row)(struct page *, const struct usage_row *))
{
    for (size_t i = 0; i < table->count; i++)
        if (i || table->rows[i].usage.life_ns)
            write_row(page, &table->rows[i]);
}

static char *put_mount(char *out, const struct page *page, unsigned mount)
{
    return put_string_arg(out, "mount", page->summary->mounts[mount].path);
}

static void write_folders(struct page *page)
{
    AUTO_FREE struct folder_row **ranked = folders_ranked(page->summary);

    for (size_t i = 0; ranked[i]; i++) {
        for (int op = 0; op < CALL_CLASSES; op++) {
            const struct folder_row *folder = ranked[i];

            if (!folder->profiles[op])
                continue;
            char *out = begin_note(page, "summary_folder", folder->path, call_class_names[op]);

            out = put_mount(out, page, folder->mount);
            out = put_unless_zero(out, "subfolders", folder->has_subfolders);
            out = put_unless_zero(out, "partial", folder->is_partial);
            end_note(page, put_profile(out, folder->profiles[op]));
        }
    }
}

static void write_files(struct page *page)
{
    AUTO_FREE struct file_row **ranked = files_ranked(page->summary);

    for (size_t i = 0; i < FILES_LISTED && ranked[i]; i++) {
        const struct file_row *file = ranked[i];
        char *out = begin_hashed(page, "summary_file", file->path, file->hash);

        out = put_number_arg(put_mount(out, page, file->mount), "calls", file->counts.calls);
        out = put_number_arg(out, "errors", file->counts.errors);
        out = put_number_arg(out, "bytes_read", file->bytes[CLASS_READ]);
        out = put_number_arg(out, "bytes_written", file->bytes[CLASS_WRITE]);
        out = put_unless_zero(out, "mapped_bytes", file->bytes[CLASS_MAPPED]);
        out = put_number_arg(out, "ns", file->counts.ns);
        end_note(page, put_unless_zero(out, "partial", file->is_partial));
    }
}

static void write_slow_call(struct page *page, const struct slow_call *call)
{
    char *out = begin_note(page, "summary_call", call->path, call->name);

    out = put_string_arg(put_mount(out, page, call->mount), "program", call->program);
    out = put_number_arg(put_number_arg(out, "pid", call->pid), "tid", call->tid);
    out = put_number_arg(out, "start_us", call->start_ns / NS_PER_US);
    out = put_number_arg(put_number_arg(out, "ns", call->ns), "bytes", call->bytes);
    out = put_unless_zero(out, "errno", call->error);
    end_note(page, put_unless_zero(out, "unfinished", call->is_unfinished));
}

static void write_start(struct page *page)
{
    const struct summary *summary = page->summary;

    end_note(page, begin_note(page, "CM", "time_metric", "US"));
    if (summary->job_id[0])
        end_note(page, begin_note(page, "CM", "job_id", summary->job_id));
    uint64_t app = write_hashed(page, "SH", "summary");
    char *out = begin_line(page, "start", "dftracer", 'X');

    out = put_hash_arg(put_hash_arg(out, "exec_hash", app), "cmd_hash", app);
    out = put_string_arg(put_number_arg(out, "summary", 1), "layers", summary->style->layers);
    if (summary->style->uncovered[0])
        out = put_string_arg(out, "uncovered", summary->style->uncovered);
    out = put_number_arg(out, "interval", (NS_PER_SECOND / NS_PER_US) << summary->axis.shift);
    out = put_string_arg(out, "version", "dftracerd-" DFTRACERD_VERSION);
    end_event(page, put_number_arg(out, "format", FORMAT_VERSION), summary->start_ns,
              summary->start_ns);
}

/* A mount point stands for all of its files. */
static void name_mount(struct page *page, const struct mount_row *mount)
{
    char digits[HASH_DIGITS + 1] = "";

    put_hash(digits, write_hashed(page, "FH", mount->path));
    end_note(page,
             put_string_arg(begin_note(page, "FM", digits, mount->path), "fstype", mount->fstype));
}

static void write_series(struct page *page, const struct series *series)
{
    const struct series_key *key = &series->key;
    const struct mount_row *mount = &page->summary->mounts[key->mount];
    uint64_t carried_ns = 0;

    for (unsigned i = 0; i < page->summary->axis.count; i++) {
        const struct call_sums *cell = &series->cells[i];

        if (!cell->calls)
            continue;
        const char *category = equals(key->name, "page_in") ? "MMAP" : "POSIX";
        char *out = put_hash_arg(begin_line(page, key->name, category, 'C'), "fhash",
                                 hash_text(mount->path, mount->length));

        if (key->via[0])
            out = put_string_arg(out, "via", key->via);
        if (key->has_failed)
            out = put_number_arg(out, "errno", key->error);
        out = sums_put_counts(out, cell, key->moves_bytes, key->has_storage_bytes);
        if (key->has_waited)
            out = put_number_arg(out, "waited_sum", cell->storage_bytes);
        out = sums_put_times(out, cell, NS_PER_US, &carried_ns);
        end_line(page,
                 put_number_arg(PUT(out, "}"), "ts", interval_start_us(&page->summary->axis, i)));
    }
}

static void write_spans(struct page *page, const char *name, const struct spans *spans)
{
    for (const struct span *span = spans->list; span < spans->list + spans->count; span++)
        end_event(page,
                  put_unless_zero(begin_line(page, name, "dftracer", 'X'), "count", span->events),
                  span->start_ns, span->end_ns);
}

static void write_end(struct page *page, const struct standing *standing)
{
    const struct omissions *omissions = &standing->omissions;
    char *out;

    if (omissions->unsupported_calls) {
        out = begin_line(page, "unsupported", "dftracer", 'X');
        end_event(page, put_number_arg(out, "count", omissions->unsupported_calls),
                  standing->time_ns, standing->time_ns);
    }
    if (!standing->is_complete)
        return;
    out = begin_line(page, "end", "dftracer", 'X');
    out = put_number_arg(out, "num_events", page->summary->total.calls);
    out = put_number_arg(out, "lost_events", lost_events(page->summary));
    out = put_unless_zero(out, "skipped_hooks", omissions->skipped_hooks);
    out = put_unless_zero(out, "left_out_processes", omissions->left_out_processes);
    end_event(page, out, standing->time_ns, standing->time_ns);
}

/* False if it is too long. */
static bool write_page(struct page *page, const struct standing *standing)
{
    struct summary *summary = page->summary;

    page->size = page->last_id = 0;
    write_hashed(page, "HH", summary->style->host);
    write_head(page, standing);
    for (size_t mount = 0; mount < summary->mount_count; mount++)
        for (int op = 0; op < CALL_CLASSES; op++)
            write_mount(page, mount, op);
    write_usage(page, &summary->programs, write_program);
    write_usage(page, &summary->threads, write_threads);
    write_folders(page);
    write_files(page);
    for (size_t i = 0; i < summary->slow_count; i++)
        write_slow_call(page, &summary->slow_calls[i]);
    write_start(page);
    for (size_t mount = 0; mount < summary->mount_count; mount++)
        name_mount(page, &summary->mounts[mount]);
    for (const struct series *series = summary->series; series; series = series->hh.next)
        write_series(page, series);
    write_spans(page, "lost", &summary->losses);
    write_spans(page, "gap", &summary->gaps);
    write_end(page, standing);
    return page->size < SUMMARY_SIZE_MAX;
}

/* False if none is left to shed. */
static bool shed_detail(struct summary *summary)
{
    size_t folders = HASH_COUNT(summary->folders);

    if (summary->axis.count <= INTERVALS_KEPT)
        folders_prune(summary, folders / 3);
    if (HASH_COUNT(summary->folders) < folders)
        return true;
    if (summary->axis.count <= 1 || summary->axis.shift >= SHIFT_MAX)
        return false;
    axis_coarsen(summary);
    return true;
}

struct summary_text summary_write(struct summary *summary, const struct omissions *omissions,
                                  const char *reason, bool is_complete)
{
    LOCKED(&summary->mutex);
    const struct omissions *earlier = &summary->earlier;
    const char *host = summary->style->host;
    struct page page = {.summary = summary, .host_hash = hash_text(host, strlen(host))};
    const struct standing standing = {
        MAX(now_ns() + summary->style->wall_offset_ns, summary->start_ns),
        {omissions->left_out_processes + earlier->left_out_processes,
         omissions->unsupported_calls + earlier->unsupported_calls,
         omissions->skipped_hooks + earlier->skipped_hooks},
        reason,
        is_complete,
    };

    axis_reach(summary, standing.time_ns);
    while (!write_page(&page, &standing) && shed_detail(summary))
        ;
    return (struct summary_text){page.text, page.size, summary->total.calls};
}
