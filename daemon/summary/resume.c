/*
 * Continuing an earlier summary. The agent has parsed it, and brings its lines as plain fields; see
 * lib/options/settings.h. Its owner may have changed it, so every row passes the tables' limits.
 */
#include "lib/base/path.h"
#include "lib/options/settings.h"
#include "state.h"

#include <sys/param.h>

#define NS_PER_US 1000
#define NUMBER_MAX (1ull << 62)

static const char *text_of(const struct dft_message *line, const char *key)
{
    char field[64];

    snprintf(field, sizeof(field), EARLIER_ARG "%s", key);
    return dft_message_get(line, field);
}

static const char *name_of(const struct dft_message *line, const char *key)
{
    return text_of(line, key) ?: "";
}

static uint64_t number_of(const struct dft_message *line, const char *key)
{
    return MIN(strtoull(name_of(line, key), NULL, 10), NUMBER_MAX);
}

static uint64_t now_of(const struct summary *summary)
{
    return now_ns() + summary->style->wall_offset_ns;
}

static uint64_t time_of(const struct summary *summary, const struct dft_message *line,
                        const char *key)
{
    return MIN(number_of(line, key), now_of(summary) / NS_PER_US) * NS_PER_US;
}

static void read_array(const struct dft_message *line, const char *key, uint64_t *numbers,
                       size_t count)
{
    char *rest = (char *)name_of(line, key);

    for (size_t i = 0; i < count && *rest; i++)
        numbers[i] = strtoull(rest, &rest, 10);
}

static unsigned mount_of(struct summary *summary, const struct dft_message *line, const char *key)
{
    const char *path = name_of(line, key);

    return mount_find(summary, path, strlen(path), name_of(line, "fstype"));
}

static void read_head(struct summary *summary, const struct dft_message *line)
{
    unsigned shift = __builtin_ctzll(number_of(line, "interval_s") | 1ull << 32);

    summary->start_ns = time_of(summary, line, "start_us") ?: now_of(summary);
    summary->axis = (struct axis){
        shift, time_of(summary, line, "first_interval_us") / NS_PER_SECOND >> shift, 0};
    summary->axis.count = MIN(number_of(line, "intervals"), INTERVALS);
    summary->gap_ns = number_of(line, "gap_ns");
    summary->earlier =
        (struct omissions){number_of(line, "left_out_processes"),
                           number_of(line, "unsupported_calls"), number_of(line, "skipped_hooks")};
}

static void read_mount(struct summary *summary, const struct dft_message *line)
{
    mount_of(summary, line, "name");
}

/* Folders come before any sum, so the axis is still the one that their arrays have. */
static void read_folder(struct summary *summary, const struct dft_message *line)
{
    unsigned mount = mount_of(summary, line, "mount"), op = 0;
    const char *path = name_of(line, "name");
    struct profile profile = {
        .counts = {number_of(line, "calls"), number_of(line, "errors"), number_of(line, "bytes"),
                   number_of(line, "ns")},
        .async_ns = number_of(line, "async_ns"),
        .most_ns = number_of(line, "max_ns"),
    };
    bool is_settled;

    while (op < CALL_CLASSES - 1 && !equals(text_of(line, "value"), call_class_names[op]))
        op++;
    if (!path_is_within(path, summary->mounts[mount].path) ||
        !starts_with(path, summary->mounts[mount].path))
        path = summary->mounts[mount].path;
    read_array(line, "latencies", profile.latencies, LATENCY_BUCKETS);
    read_array(line, "sizes", profile.sizes, SIZE_BUCKETS);
    read_array(line, "calls_over_time", profile.calls_over_time, summary->axis.count);
    read_array(line, "bytes_over_time", profile.bytes_over_time, summary->axis.count);
    read_array(line, "ns_over_time", profile.ns_over_time, summary->axis.count);
    call_counts_add(&summary->total, &profile.counts);
    struct folder_row *folder = folder_find(summary, mount, path, strlen(path), &is_settled);

    folder->has_subfolders |= number_of(line, "subfolders");
    if (equals(folder->path, path))
        folder->is_partial = number_of(line, "partial");
    profile_add(folder_profile(folder, op), &profile);
}

static void read_file(struct summary *summary, const struct dft_message *line)
{
    struct file_row *file =
        file_find(summary, mount_of(summary, line, "mount"), name_of(line, "name"),
                  strtoull(name_of(line, "value"), NULL, 16));

    file->is_partial = number_of(line, "partial");
    file->bytes[CLASS_READ] = number_of(line, "bytes_read");
    file->bytes[CLASS_WRITE] = number_of(line, "bytes_written");
    file->bytes[CLASS_MAPPED] = number_of(line, "mapped_bytes");
    file->counts = (struct call_counts){number_of(line, "calls"), number_of(line, "errors"),
                                        file->bytes[CLASS_READ] + file->bytes[CLASS_WRITE] +
                                            file->bytes[CLASS_MAPPED],
                                        number_of(line, "ns")};
    summary->has_forgotten_files |= summary->files_by_hash.count >= FILES_LISTED;
}

static void read_slow_call(struct summary *summary, const struct dft_message *line)
{
    struct slow_call *call = slow_call_insert(summary, number_of(line, "ns"));
    const char *path = name_of(line, "name");

    if (!call)
        return;
    call->start_ns = time_of(summary, line, "start_us");
    call->bytes = number_of(line, "bytes");
    call->pid = number_of(line, "pid");
    call->tid = number_of(line, "tid");
    call->error = number_of(line, "errno");
    call->mount = mount_of(summary, line, "mount");
    call->is_unfinished = number_of(line, "unfinished");
    set_text(call->name, sizeof(call->name), text_of(line, "value"));
    set_text(call->program, sizeof(call->program), text_of(line, "program"));
    name_shorten(call->path, path, strlen(path));
}

static void read_program(struct summary *summary, const struct dft_message *line)
{
    const struct usage usage = {
        .count = number_of(line, "processes"),
        .life_ns = number_of(line, "process_ns"),
        .calls = number_of(line, "calls"),
        .bytes = number_of(line, "bytes"),
        .io_ns = number_of(line, "io_ns"),
        .most_io_ns = number_of(line, "most_io_ns"),
    };

    usage_add(&summary->programs, text_of(line, "name"), "", &usage);
}

static void read_threads(struct summary *summary, const struct dft_message *line)
{
    struct usage usage = {
        .count = number_of(line, "threads"),
        .running_ns = number_of(line, "running_ns"),
        .runnable_ns = number_of(line, "runnable_ns"),
    };

    usage.life_ns = usage.running_ns + usage.runnable_ns + number_of(line, "sleeping_ns");
    summary->lacks_runnable |= !text_of(line, "runnable_ns");
    usage_add(&summary->threads, text_of(line, "name"), text_of(line, "value"), &usage);
}

static struct span span_of(const struct summary *summary, const struct dft_message *line)
{
    uint64_t start_ns = time_of(summary, line, "ts");

    return (struct span){start_ns, start_ns + time_of(summary, line, "dur"),
                         number_of(line, "count")};
}

static void read_loss(struct summary *summary, const struct dft_message *line)
{
    spans_add(&summary->losses, span_of(summary, line));
}

static void read_gap(struct summary *summary, const struct dft_message *line)
{
    spans_add(&summary->gaps, span_of(summary, line));
}

static void read_sum(struct summary *summary, const struct dft_message *line, const char *name)
{
    uint64_t hash = strtoull(name_of(line, "fhash"), NULL, 16);
    struct series_key key = {
        .error = number_of(line, "errno"),
        .has_failed = !!text_of(line, "errno"),
        .moves_bytes = !!text_of(line, "ret_sum"),
        .has_storage_bytes = !!text_of(line, "storage_bytes_sum"),
        .has_waited = !!text_of(line, "waited_sum"),
    };
    const struct call_sums sums = {
        .calls = number_of(line, "dft_cnt"),
        .ns = number_of(line, "dur_sum") * NS_PER_US,
        .least_ns = number_of(line, "dur_min") * NS_PER_US,
        .most_ns = number_of(line, "dur_max") * NS_PER_US,
        .bytes = number_of(line, "ret_sum"),
        .least_bytes = number_of(line, "ret_min"),
        .most_bytes = number_of(line, "ret_max"),
        .storage_bytes = number_of(line, key.has_waited ? "waited_sum" : "storage_bytes_sum"),
    };

    for (size_t i = 0; i < summary->mount_count; i++)
        if (hash_text(summary->mounts[i].path, summary->mounts[i].length) == hash)
            key.mount = i;
    set_text(key.name, sizeof(key.name), name);
    set_text(key.via, sizeof(key.via), text_of(line, "via"));
    /* Only our own names of calls are few. */
    if (HASH_COUNT(summary->series) < 2 * SERIES_MAX)
        series_add(summary, key, time_of(summary, line, "ts"), &sums);
}

static void read_line(struct summary *summary, const char *name, const struct dft_message *line)
{
    static const struct {
        const char *name;
        void (*read)(struct summary *, const struct dft_message *);
    } kinds[] = {
        {"summary_mount", read_mount},
        {"summary_folder", read_folder},
        {"summary_file", read_file},
        {"summary_call", read_slow_call},
        {"summary_program", read_program},
        {"summary_threads", read_threads},
        {"lost", read_loss},
        {"gap", read_gap},
    };

    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        if (equals(name, kinds[i].name))
            kinds[i].read(summary, line);
    if (text_of(line, "dft_cnt"))
        read_sum(summary, line, name);
}

void summary_resume(struct summary *summary, const struct dft_message *settings)
{
    uint64_t end_ns = 0;

    dft_message_foreach (name, settings, EARLIER_LINE) {
        const char *next = dft_message_next(settings, EARLIER_LINE, name);
        const char *end =
            next ? next - strlen(EARLIER_LINE "=") : settings->fields + settings->length;
        char *args = strchr(name, '\0') + 1;
        const struct dft_message line = {args, end - args, 0};

        if (summary->start_ns) {
            read_line(summary, name, &line);
        } else if (equals(name, "summary")) {
            read_head(summary, &line);
            end_ns = MAX(time_of(summary, &line, "end_us"), summary->start_ns);
        }
    }
    if (end_ns)
        gap_add(summary, end_ns, now_of(summary));
}
