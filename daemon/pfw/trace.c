#include "trace.h"

#include "keeper.h"
#include "tray.h"

#include <sys/param.h>

#define FULL_SIZE (512 << 10)       /* of its text, with the shorthand as it is */
#define PLAIN_FULL_SIZE (192 << 10) /* uncompressed, it is written whole or not at all */
#define NAME_BLOCK_SIZE (32u << 10)
#define NAMES_SIZE_MAX (8 << 20)
#define NAMES_IN_CACHE 1024
#define STACKS_MAX 200000 /* past it, they are written again at next use */
#define START_ID 1

/* Names all go at once, so they share their allocations. */
struct name_block {
    struct name_block *next;
    size_t used, size;
    char bytes[];
};

static void *take_name_memory(struct trace *trace, size_t size)
{
    struct name_block *block = trace->name_blocks;

    size = roundup(size, _Alignof(struct named_file));
    if (!block || block->used + size > block->size) {
        size_t room = size + MIN(trace->names_size, NAME_BLOCK_SIZE);

        block = must(malloc(sizeof(*block) + room));
        *block = (struct name_block){.next = trace->name_blocks, .size = room};
        trace->name_blocks = block;
    }
    block->used += size;
    return block->bytes + block->used - size;
}

static void free_names(struct trace *trace)
{
    for (struct name_block *block; (block = trace->name_blocks); free(block))
        trace->name_blocks = block->next;
    number_map_clear(&trace->names);
    trace->names_size = 0;
}

static struct named_file *add_name(struct trace *trace, const char *path, size_t length,
                                   uint64_t hash)
{
    struct named_file *file = take_name_memory(trace, sizeof(*file) + length + 1);

    *file = (struct named_file){.hash = hash};
    put_hash(file->digits, hash);
    *(char *)mempcpy(file->path, path, length) = '\0';
    number_map_put(&trace->names, hash, file);
    trace->names_size += sizeof(*file) + length + 4 * sizeof(struct number_slot);
    return file;
}

struct trace *trace_new(const struct trace_style *style, struct ledger *ledger,
                        struct output *output, bool exact_name, uint32_t pid, const char *cwd)
{
    struct trace *trace = NEW(struct trace);

    *trace = (struct trace){
        .style = style,
        .ledger = ledger,
        .output = output,
        .exact_name = exact_name,
        .pid = pid,
        .next_id = START_ID + 1,
    };
    struct stamp *stamp = &trace->stamp;

    stamp->pid_length = sprintf(stamp->pid_text, "\",\"pid\":%u,\"tid\":", pid);
    stamp->host_length = sprintf(stamp->host_text, ",\"args\":{\"hhash\":\"%016lx\"",
                                 hash_text(style->host, strlen(style->host)));
    /* The header names it. */
    trace->cwd = add_name(trace, cwd, strlen(cwd), hash_text(cwd, strlen(cwd)));
    return trace;
}

static void end_metadata(struct trace *trace, char *out)
{
    trace->size = PUT(out, "}}\n") - trace->text;
}

__attribute__((noinline)) static void add_pending_file(struct trace *trace, struct named_file *file)
{
    if (trace->pending_count == trace->pending_capacity) {
        trace->pending_capacity = 2 * trace->pending_capacity ?: 2;
        trace->pending_files = must(reallocarray(trace->pending_files, trace->pending_capacity,
                                                 sizeof(*trace->pending_files)));
    }
    trace->pending_files[trace->pending_count] = (struct pending_file){.file = file};
    file->pending_at = ++trace->pending_count;
}

struct activity *trace_count(struct trace *trace, struct named_file *file, uint64_t events)
{
    trace->events += events;
    trace->events_in_text += events;
    if (file && !file->pending_at)
        add_pending_file(trace, file);
    return file ? &trace->pending_files[file->pending_at - 1].activity : &trace->pending;
}

/* A phase-M record, up to its own args. `size` is that of its texts. */
static inline char *begin_metadata_of(struct trace *trace, const char *kind, size_t kind_length,
                                      size_t size)
{
    char *out = line_reserve(trace, size * ESCAPE_GROWTH);

    out = PUT(mempcpy(PUT(out, "{\"name\":\""), kind, kind_length), "\",\"cat\":\"dftracer");
    return line_put_host(trace, PUT(line_put_ids(trace, out, trace->pid), ",\"ph\":\"M\""));
}

#define BEGIN_METADATA(trace, kind, size) begin_metadata_of(trace, kind, strlen(kind), size)

/* The same, up to its value. */
static char *begin_metadata(struct trace *trace, const char *kind, const char *name,
                            size_t value_size)
{
    char *out = BEGIN_METADATA(trace, kind, strlen(name) + value_size);

    return PUT(put_string(PUT(out, ",\"name\":"), name), ",\"value\":");
}

static uint64_t write_hashed(struct trace *trace, const char *kind, const char *text)
{
    uint64_t hash = hash_text(text, strlen(text));

    end_metadata(trace, PUT(put_hash(PUT(begin_metadata(trace, kind, text, 0), "\""), hash), "\""));
    return hash;
}

static void write_pair(struct trace *trace, const char *kind, const char *name, const char *value)
{
    end_metadata(trace, put_string(begin_metadata(trace, kind, name, strlen(value)), value));
}

void trace_expect_name(const struct trace *trace, const char *path)
{
    if (trace && trace->names.count > NAMES_IN_CACHE)
        number_map_prefetch(&trace->names, hash_text(path, strlen(path)));
}

struct named_file *trace_name_file(struct trace *trace, const char *path, size_t length)
{
    uint64_t hash = hash_text(path, length);
    struct named_file *file = number_map_find(&trace->names, hash);

    if (file)
        return file;
    file = add_name(trace, path, length, hash);
    char *out =
        put_json_text(PUT(BEGIN_METADATA(trace, "FH", length), ",\"name\":\""), path, length);

    end_metadata(trace, PUT(mempcpy(PUT(out, "\",\"value\":\""), file->digits, HASH_DIGITS), "\""));
    return file;
}

void trace_name_mount(struct trace *trace, struct named_file *file, const char *mount,
                      size_t length, const char *fstype)
{
    if (file->mount_written)
        return;
    file->mount_written = true;
    char *out =
        put_json_text(PUT(BEGIN_METADATA(trace, "FM", length), ",\"value\":\""), mount, length);

    out = put_string(PUT(out, "\",\"fstype\":"), fstype);
    /* Last, since all before it is the same as for the file before. */
    end_metadata(trace, PUT(mempcpy(PUT(out, ",\"name\":\""), file->digits, HASH_DIGITS), "\""));
}

void trace_write_layout(struct trace *trace, uint64_t file_hash, const char *members)
{
    char digits[HASH_DIGITS + 1] = "";

    put_hash(digits, file_hash);
    end_metadata(
        trace,
        stpcpy(PUT(begin_metadata(trace, "FL", digits, strlen(members)), "\"lustre\","), members));
}

uint64_t trace_name_string(struct trace *trace, const char *text)
{
    return write_hashed(trace, "SH", text);
}

uint64_t trace_name_stack(struct trace *trace, const char *text)
{
    uint64_t hash = hash_text(text, strlen(text));
    struct named_stack *stack;

    TABLE_FIND(trace->stacks, hash, stack);
    if (stack)
        return hash;
    if (HASH_COUNT(trace->stacks) == STACKS_MAX)
        TABLE_FREE(trace->stacks);
    stack = NEW(struct named_stack);
    stack->hash = write_hashed(trace, "SH", text);
    TABLE_ADD(trace->stacks, hash, stack);
    return hash;
}

void trace_write_metadata(struct trace *trace, const char *key, const char *value, bool truncated)
{
    size_t start = trace->size;
    char *out = put_string(begin_metadata(trace, "CM", key, strlen(value)), value);

    end_metadata(trace, truncated ? PUT(out, ",\"truncated\":1") : out);
    if (trace->reel)
        reel_add_note(trace->reel, trace->text + start, trace->size - start);
}

void trace_write_rank(struct trace *trace, const char *rank)
{
    write_pair(trace, "PR", "rank", rank);
}

static char *put_own_event(struct trace *trace, char *out, const char *name, uint32_t tid)
{
    out = PUT(stpcpy(out, name), "\",\"cat\":\"dftracer");
    return line_begin_args(trace, out, tid);
}

static char *put_clock(char *out, const struct trace_style *style)
{
    if (style->clock_synced >= 0)
        out = put_number_arg(out, "clock_synced", style->clock_synced);
    return style->clock_synced > 0 ? put_number_arg(out, "clock_error_us", style->clock_error_us)
                                   : out;
}

static char *put_in_units(char *out, const char *key, uint64_t ns, const struct trace_style *style)
{
    if (ns % style->unit_ns)
        return put_double(put_key(out, key), (double)ns / style->unit_ns);
    return ns ? put_number_arg(out, key, ns / style->unit_ns) : out;
}

static char *put_summing(char *out, const struct trace_style *style)
{
    out = put_in_units(out, "interval", style->interval_ns, style);
    return put_in_units(out, "min_duration", style->min_duration_ns, style);
}

static void write_start(struct trace *trace, const struct trace_subject *subject)
{
    uint64_t app = trace_name_string(trace, subject->app);
    uint64_t command =
        equals(subject->command, subject->app) ? app : trace_name_string(trace, subject->command);
    time_t seconds = (subject->start_ns + trace->style->wall_offset_ns) / NS_PER_SECOND;
    struct tm local;
    char date[64];

    strftime(date, sizeof(date), "%a %b %e %H:%M:%S %Y", localtime_r(&seconds, &local));
    struct line_times times = line_times_of(trace, subject->start_ns, subject->start_ns);
    char *out = line_begin(trace, strlen(subject->more_args ?: ""), times);

    out = put_own_event(trace, out, "start", trace->pid);
    out = put_hash_arg(put_hash_arg(out, "exec_hash", app), "cmd_hash", command);
    out = put_hash_arg(out, "cwd", trace->cwd->hash);
    out = put_number_arg(out, "ppid", subject->ppid);
    out = put_number_arg(out, "host_pid", subject->host_pid);
    out = put_number_arg(out, "ns_pid", subject->ns_pid);
    out = put_string_arg(out, "layers", trace->style->layers);
    if (trace->style->uncovered[0])
        out = put_string_arg(out, "uncovered", trace->style->uncovered);
    out = put_summing(put_clock(out, trace->style), trace->style);
    out = put_string_arg(stpcpy(out, subject->more_args ?: ""), "date", date);
    out = put_string_arg(out, "version", "dftracerd-" DFTRACERD_VERSION);
    line_end_with_id(trace, put_number_arg(out, "format", FORMAT_VERSION), times, START_ID);
}

/* Goes before the text so far: only now is it settled which program the file is named after. */
static void open_file(struct trace *trace, const struct trace_subject *subject)
{
    AUTO_FREE char *stem =
        format_string("%s-%u%s", subject->app, trace->pid, subject->suffix ?: "");
    AUTO_FREE char *pid = format_string("%u", trace->pid);
    AUTO_FREE char *body = trace->text;
    size_t body_size = trace->size;

    trace->text = NULL;
    trace->size = trace->capacity = 0;
    write_hashed(trace, "HH", trace->style->host);
    write_pair(trace, "thread_name", pid, "thread_name");
    trace_write_metadata(trace, "time_metric", trace->style->unit_name, false);
    write_hashed(trace, "FH", trace->cwd->path);
    write_start(trace, subject);
    if (subject->job_id[0])
        trace_write_metadata(trace, "job_id", subject->job_id, false);
    if (subject->rank[0])
        trace_write_rank(trace, subject->rank);
    if (subject->affinity)
        end_metadata(trace,
                     stpcpy(begin_metadata(trace, "PR", "core_affinity", strlen(subject->affinity)),
                            subject->affinity));
    if (body_size)
        memcpy(line_reserve(trace, body_size), body, body_size);
    trace->first_shorthand_at += trace->size;
    trace->size += body_size;
    trace->file = output_file_new(trace->exact_name ? NULL : stem);
}

static void settle_names(struct trace *trace)
{
    for (size_t i = 0; i < trace->pending_count; i++) {
        struct pending_file *pending = &trace->pending_files[i];

        ledger_add_file(trace->ledger, pending->file->hash, pending->file->path, &pending->activity,
                        trace->pending_files[MIN(i + 2, trace->pending_count - 1)].file->hash);
        activity_add(&trace->pending, &pending->activity);
        pending->file->pending_at = 0;
    }
    trace->pending_count = 0;
}

static void write_text(struct trace *trace, bool last)
{
    const struct draft draft = draft_of(trace);
    AUTO_FREE char *memory = NULL;

    if (tray_is_in_use() && trace_is_full(trace) && !last) {
        tray_leave(&draft, trace->output,
                   output_take_turn(trace->output, trace->file, trace->events_in_text));
        trace->text = must(malloc(trace->capacity));
        return;
    }
    output_write(trace->output, trace->file, draft_write_out(&draft, &memory),
                 trace->events_in_text, last);
}

static void send_text(struct trace *trace, bool last)
{
    settle_names(trace);
    ledger_add_activity(trace->ledger, &trace->pending);
    if (trace->reel)
        reel_add_text(trace);
    else
        write_text(trace, last);
    trace->events_in_text = 0;
    trace->pending = (struct activity){};
    /* Only a busy process keeps its buffers. */
    if (!trace_is_full(trace)) {
        free(trace->text);
        free(trace->pending_files);
        trace->text = NULL;
        trace->pending_files = NULL;
        trace->capacity = trace->pending_capacity = 0;
    }
    trace->size = trace->shorthand_count = 0;
}

bool trace_is_backed_up(const struct trace *trace)
{
    return !trace->reel && (output_is_backed_up(trace->output) ||
                            output_file_is_backed_up(trace->output, trace->file));
}

bool trace_is_full(const struct trace *trace)
{
    return trace->size >= PLAIN_FULL_SIZE &&
           (trace->size >= FULL_SIZE || !output_compresses(trace->output));
}

bool trace_forget_names(struct trace *trace)
{
    if (trace->reel)
        TABLE_FREE(trace->stacks);
    else if (trace->names_size < NAMES_SIZE_MAX || !trace->file)
        return false;
    settle_names(trace);
    free_names(trace);
    trace->cwd = NULL;
    return true;
}

void trace_flush(struct trace *trace, const struct trace_subject *subject)
{
    if (!trace->file && !trace->reel)
        open_file(trace, subject);
    trace->wanted = true;
    send_text(trace, false);
}

static char *put_object_arg(char *out, const char *key, const char *json)
{
    return json ? stpcpy(put_key(out, key), json) : out;
}

static void write_end(struct trace *trace, uint64_t end_ns)
{
    AUTO_FREE char *app = json_dumps(trace->app_metadata, JSON_COMPACT);
    AUTO_FREE char *used = json_dumps(trace->used, JSON_COMPACT);
    struct line_times times = line_times_of(trace, end_ns, end_ns);
    char *out = line_begin(trace, strlen(app ?: "") + strlen(used ?: ""), times);

    out = put_own_event(trace, out, "end", trace->pid);
    out = put_number_arg(out, "num_events", trace->events);
    out = put_number_arg(out, "lost_events", trace->lost);
    if (trace->skipped_hooks)
        out = put_number_arg(out, "skipped_hooks", trace->skipped_hooks);
    if (trace->left_out)
        out = put_number_arg(out, "left_out_processes", trace->left_out);
    if (trace->end_truncated)
        out = PUT(out, ",\"truncated\":1");
    line_end(trace, put_object_arg(put_object_arg(out, "app", app), "used", used), times);
}

void trace_close(struct trace *trace, const struct trace_subject *subject, uint64_t end_ns)
{
    if (trace->reel) {
        if (trace->wanted)
            send_text(trace, true);
        reel_end(trace, trace->wanted ? subject : NULL, end_ns);
    } else if (trace->wanted) {
        if (!trace->file)
            open_file(trace, subject);
        write_end(trace, end_ns);
        send_text(trace, true);
    }
    output_drop(trace->output);
    free_names(trace);
    free(trace->pending_files);
    TABLE_FREE(trace->stacks);
    json_decref(trace->app_metadata);
    json_decref(trace->used);
    free(trace->text);
    free(trace);
}
