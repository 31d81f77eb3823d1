#include "summary.h"

#include "daemon/pfw/sums.h"
#include "state.h"

#include <sys/param.h>

static void add_facts(struct summary *summary, const struct dft_message *settings)
{
    dft_message_foreach (fact, settings, "summary_fact") {
        size_t length = strspn(fact, "abcdefghijklmnopqrstuvwxyz_");
        __auto_type own = &summary->facts[summary->fact_count];

        if (summary->fact_count == FACTS_MAX || fact[length] != '=' || length >= sizeof(own->key))
            continue;
        memcpy(own->key, fact, length);
        name_shorten(own->value, fact + length + 1, strlen(fact + length + 1));
        summary->fact_count++;
    }
}

struct summary *summary_new(const struct trace_style *style, const struct dft_message *settings)
{
    struct summary *summary = NEW(struct summary);
    uint64_t now = now_ns() + style->wall_offset_ns;

    pthread_mutex_init(&summary->mutex, NULL);
    summary->style = style;
    summary->uid = UINT32_MAX;
    summary->generation = 1;
    summary->programs.limit = PROGRAMS_MAX;
    summary->threads.limit = THREAD_NAMES_MAX;
    mount_find(summary, OTHER_NAME, strlen(OTHER_NAME), "");
    summary->mounts[0].is_whole = false;
    add_facts(summary, settings);
    summary_resume(summary, settings);
    if (!summary->start_ns) {
        summary->start_ns = now;
        summary->axis.first = now / NS_PER_SECOND;
    }
    return summary;
}

void summary_free(struct summary *summary)
{
    if (!summary)
        return;
    folders_free(summary);
    file_rows_free(summary);
    TABLE_FREE(summary->series);
    free(summary->programs.rows);
    free(summary->threads.rows);
    free(summary);
}

size_t summary_memory(struct summary *summary)
{
    LOCKED(&summary->mutex);
    size_t size = sizeof(*summary) + HASH_COUNT(summary->series) * sizeof(struct series) +
                  summary->files_by_hash.count * (sizeof(struct file_row) + SHORT_NAME_SIZE);

    for (const struct folder_row *folder = summary->folders; folder; folder = folder->hh.next)
        for (int op = 0; op < CALL_CLASSES; op++)
            size += folder->profiles[op] ? sizeof(struct profile) : 0;
    return size;
}

static void add_to_cell(struct call_sums *cell, const struct call_sums *more)
{
    if (!cell->calls)
        *cell = *more;
    else if (more->calls)
        sums_merge(cell, more);
}

/* `odd` is 1 if the first interval is the second half of a new one. */
static void halve(uint64_t over_time[INTERVALS], unsigned odd)
{
    for (unsigned i = 1; i < INTERVALS; i++) {
        uint64_t value = over_time[i];

        over_time[i] = 0;
        over_time[(i + odd) / 2] += value;
    }
}

static void halve_series(struct series *series, unsigned odd)
{
    for (unsigned i = 1; i < INTERVALS; i++) {
        struct call_sums cell = series->cells[i];

        series->cells[i] = (struct call_sums){};
        add_to_cell(&series->cells[(i + odd) / 2], &cell);
    }
}

void axis_coarsen(struct summary *summary)
{
    struct axis *axis = &summary->axis;
    unsigned odd = axis->first & 1;

    for (struct folder_row *folder = summary->folders; folder; folder = folder->hh.next) {
        for (int op = 0; op < CALL_CLASSES; op++) {
            struct profile *profile = folder->profiles[op];

            if (!profile)
                continue;
            halve(profile->calls_over_time, odd);
            halve(profile->bytes_over_time, odd);
            halve(profile->ns_over_time, odd);
        }
    }
    for (struct series *series = summary->series; series; series = series->hh.next)
        halve_series(series, odd);
    *axis = (struct axis){axis->shift + 1, axis->first / 2, (axis->count + odd + 1) / 2};
}

unsigned axis_reach(struct summary *summary, uint64_t time_ns)
{
    struct axis *axis = &summary->axis;
    uint64_t second = time_ns / NS_PER_SECOND;

    while (second >> axis->shift >= axis->first + INTERVALS)
        axis_coarsen(summary);
    unsigned interval = MAX(second >> axis->shift, axis->first) - axis->first;

    axis->count = MAX(axis->count, interval + 1);
    return interval;
}

unsigned mount_find(struct summary *summary, const char *path, size_t length, const char *fstype)
{
    uint64_t hash = hash_text(path, length);

    for (size_t i = 0; i < summary->mount_count; i++)
        if (summary->mounts[i].hash == hash)
            return i;
    if (!length || summary->mount_count == MOUNTS_MAX)
        return 0;
    struct mount_row *mount = &summary->mounts[summary->mount_count];

    mount->hash = hash;
    mount->is_whole = name_fits(path, length);
    mount->length = name_shorten(mount->path, path, length);
    set_text(mount->fstype, sizeof(mount->fstype), fstype);
    return summary->mount_count++;
}

static struct series *look_up_series(struct summary *summary, const struct series_key *key)
{
    struct series *series;

    TABLE_FIND(summary->series, hash_text((const char *)key, sizeof(*key)), series);
    return series;
}

static struct series *series_find(struct summary *summary, struct series_key key)
{
    struct series *series = look_up_series(summary, &key);

    /* There are only so many names, so these are bounded too. */
    if (!series && HASH_COUNT(summary->series) >= SERIES_MAX) {
        key.mount = key.error = key.has_storage_bytes = key.has_waited = 0;
        series = look_up_series(summary, &key);
    }
    if (!series) {
        series = NEW(struct series);
        series->key = key;
        series->hash = hash_text((const char *)&key, sizeof(key));
        TABLE_ADD(summary->series, hash, series);
    }
    return series;
}

void series_add(struct summary *summary, struct series_key key, uint64_t time_ns,
                const struct call_sums *sums)
{
    struct series *series = series_find(summary, key);

    add_to_cell(&series->cells[axis_reach(summary, time_ns)], sums);
}

static struct series *series_of(struct summary *summary, const struct event *event, unsigned mount,
                                bool moves_bytes)
{
    uint64_t rest = (uint64_t)event->error << 32 | (event->traits & EVENT_TELLS_SOURCE) << 9 |
                    moves_bytes << 8 | mount;
    const char *via = event->via ?: "";
    uint64_t mixed = rest ^ (uint64_t)*via << 48;

    for (const char *at = event->name; *at; at++)
        mixed = mixed * 33 + *at;
    struct recent_series *recent =
        &summary->recent_series[mixed * 0x9e3779b97f4a7c15ull >> (64 - RECENT_SERIES_BITS)];

    if (recent->series && recent->rest == rest && equals(recent->series->key.name, event->name) &&
        equals(recent->series->key.via, via))
        return recent->series;
    struct series_key key = {
        .error = event->error,
        .mount = mount,
        .has_failed = !!event->error,
        .moves_bytes = moves_bytes,
        .has_storage_bytes = !!(event->traits & EVENT_HAS_STORAGE_BYTES),
        .has_waited = !!(event->traits & EVENT_HAS_WAITED),
    };

    set_text(key.name, sizeof(key.name), event->name);
    set_text(key.via, sizeof(key.via), event->via);
    *recent = (struct recent_series){rest, series_find(summary, key)};
    return recent->series;
}

struct slow_call *slow_call_insert(struct summary *summary, uint64_t ns)
{
    struct slow_call *calls = summary->slow_calls;
    size_t at = summary->slow_count;

    while (at && calls[at - 1].ns < ns)
        at--;
    if (at == SLOW_CALLS_MAX)
        return NULL;
    summary->slow_count = MIN(summary->slow_count + 1, SLOW_CALLS_MAX);
    memmove(&calls[at + 1], &calls[at], (summary->slow_count - at - 1) * sizeof(*calls));
    calls[at] = (struct slow_call){.ns = ns};
    return &calls[at];
}

static void note_if_slow(struct summary *summary, const struct summary_call *call, const char *path,
                         unsigned mount)
{
    const struct event *event = call->event;
    const struct call_sums *sums = &call->counted->sums;
    struct slow_call *slow = !event->sums && sums->ns >= summary->style->min_duration_ns
                                 ? slow_call_insert(summary, sums->ns)
                                 : NULL;

    if (!slow)
        return;
    slow->start_ns = call->start_ns + summary->style->wall_offset_ns;
    slow->bytes = sums->bytes;
    slow->pid = call->pid;
    slow->tid = call->tid;
    slow->error = event->error;
    slow->mount = mount;
    slow->is_unfinished = event->flags & EVENT_UNFINISHED;
    set_text(slow->name, sizeof(slow->name), event->name);
    set_text(slow->program, sizeof(slow->program), call->program);
    name_shorten(slow->path, path, strlen(path));
}

static struct folder_row *find_rows(struct summary *summary, const struct location *location,
                                    struct summary_rows *rows)
{
    const char *path = location->kernel_path ?: "";
    unsigned mount = mount_find(summary, path, location->mount_length, location->fstype);
    struct file_row *file = location->path
                                ? file_find(summary, mount, location->path,
                                            hash_text(location->path, strlen(location->path)))
                                : NULL;
    bool is_settled;
    struct folder_row *folder =
        folder_find(summary, mount, path,
                    name_parent_length(path, strlen(path), location->mount_length), &is_settled);

    *rows = (struct summary_rows){is_settled ? summary->generation : 0, mount, folder, file};
    return folder;
}

static void add_to_profile(struct profile *profile, const struct counted_call *call,
                           unsigned interval, bool has_size)
{
    call_counts_add(&profile->counts, &call->counts);
    profile->most_ns = MAX(profile->most_ns, call->sums.most_ns);
    profile->latencies[latency_bucket(call->sums.most_ns)] += call->counts.calls;
    if (has_size)
        profile->sizes[size_bucket(call->sums.most_bytes)] += call->counts.calls;
    profile->calls_over_time[interval] += call->counts.calls;
    profile->bytes_over_time[interval] += call->counts.bytes;
    profile->ns_over_time[interval] += call->counts.ns;
}

void summary_count(struct summary *summary, const struct summary_call *call,
                   const struct location *location, struct summary_rows *rows)
{
    const struct counted_call *counted = call->counted;
    const struct event *event = call->event;
    uint64_t time_ns = call->start_ns + summary->style->wall_offset_ns;
    bool moves_bytes = class_moves_bytes(counted->op) && !event->error;
    LOCKED(&summary->mutex);

    call_counts_add(&summary->total, &counted->counts);
    struct folder_row *folder =
        rows->generation == summary->generation ? rows->folder : find_rows(summary, location, rows);
    struct profile *profile = folder_profile(folder, counted->op);
    unsigned interval = axis_reach(summary, time_ns);

    add_to_profile(profile, counted, interval, moves_bytes && !(event->flags & EVENT_UNFINISHED));
    profile->async_ns += event->via ? counted->sums.ns : 0;
    if (rows->file) {
        call_counts_add(&rows->file->counts, &counted->counts);
        rows->file->bytes[counted->op] += counted->counts.bytes;
    }
    add_to_cell(&series_of(summary, event, rows->mount, moves_bytes)->cells[interval],
                &counted->sums);
    note_if_slow(summary, call, location->path ?: "", rows->mount);
}

/* Past the limit, the last one grows. */
void spans_add(struct spans *spans, struct span span)
{
    struct span *last = spans->count ? &spans->list[spans->count - 1] : NULL;

    if (!last || (spans->count < SPANS_MAX && span.start_ns > last->end_ns))
        spans->list[spans->count++] = span;
    else
        *last = (struct span){MIN(last->start_ns, span.start_ns), MAX(last->end_ns, span.end_ns),
                              last->events + span.events};
}

void gap_add(struct summary *summary, uint64_t start_ns, uint64_t end_ns)
{
    if (end_ns <= start_ns)
        return;
    summary->gap_ns += end_ns - start_ns;
    spans_add(&summary->gaps, (struct span){start_ns, end_ns, 0});
}

void summary_mark_gap(struct summary *summary, uint64_t since_wall_ns)
{
    LOCKED(&summary->mutex);
    const struct spans *gaps = &summary->gaps;
    uint64_t start_ns = gaps->count ? gaps->list[gaps->count - 1].end_ns : since_wall_ns;

    gap_add(summary, start_ns, now_ns() + summary->style->wall_offset_ns);
    summary->start_ns = MIN(summary->start_ns, start_ns);
}

void summary_add_loss(struct summary *summary, uint64_t start_ns, uint64_t end_ns, uint64_t events)
{
    uint64_t offset_ns = summary->style->wall_offset_ns;
    LOCKED(&summary->mutex);

    spans_add(&summary->losses,
              (struct span){start_ns + offset_ns, MAX(start_ns, end_ns) + offset_ns, events});
}

void summary_name_job(struct summary *summary, const char *job_id)
{
    LOCKED(&summary->mutex);

    if (!summary->job_id[0])
        set_text(summary->job_id, sizeof(summary->job_id), job_id);
}

void summary_name_user(struct summary *summary, uint32_t uid)
{
    LOCKED(&summary->mutex);

    summary->uid = uid;
}
