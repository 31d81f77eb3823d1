#include "call_event.h"

#include "daemon/pfw/sums.h"
#include "stdio_calls.h"

#include <fcntl.h>

#define ERRNO_MAX 4095

static const char *name_of(const struct call_event *event, int side)
{
    const struct syscall_row *row = event->row;

    if (row->kind == CALL_COPY && side)
        return "write";
    if (row->args[2].role == ROLE_REMOVE_FLAGS && (event->args[2] & AT_REMOVEDIR))
        return "rmdir";
    return event->name ?: row->name;
}

/* The true name of a synchronous call, where the trace gives it another. */
static const char *syscall_of(const struct call_event *event, const char *name)
{
    const struct syscall_row *row = event->row;
    bool same = name == row->name ? row->has_one_name : equals(name, row->syscall);

    return same || event->operation ? NULL : row->syscall;
}

static char *put_file(char *out, const struct named_file *file)
{
    return PUT(mempcpy(PUT(out, "\""), file->digits, HASH_DIGITS), "\"");
}

static bool has_failed(const struct call_event *event)
{
    return event->ret < 0 && event->ret >= -ERRNO_MAX;
}

static char *put_result(char *out, const struct call_event *event)
{
    if (event->flags & EVENT_UNFINISHED)
        return PUT(out, ",\"ret\":-1,\"unfinished\":1");
    if (has_failed(event))
        return put_unsigned(PUT(out, ",\"ret\":-1,\"errno\":"), -event->ret);
    return put_signed(PUT(out, ",\"ret\":"), event->ret);
}

static uint32_t flags_of(const struct call_event *event)
{
    bool in_doubt = (event->files[0] && event->files[0]->kept_in_doubt) ||
                    (event->files[1] && event->files[1]->kept_in_doubt);

    return event->flags | (in_doubt ? EVENT_FILTER_UNCERTAIN : 0);
}

static char *put_flags(char *out, uint32_t flags)
{
    if (flags & EVENT_CLIPPED)
        out = PUT(out, ",\"clipped\":1");
    if (flags & EVENT_OFFSET_UNCERTAIN)
        out = PUT(out, ",\"offset_uncertain\":1");
    if (flags & EVENT_RESULT_UNCERTAIN)
        out = PUT(out, ",\"result_uncertain\":1");
    if (flags & EVENT_FILE_UNCERTAIN)
        out = PUT(out, ",\"file_uncertain\":1");
    if (flags & EVENT_REFUSED)
        out = PUT(out, ",\"refused\":1");
    if (flags & EVENT_FILTER_UNCERTAIN)
        out = PUT(out, ",\"filter_uncertain\":1");
    return out;
}

static char *put_argument(char *out, const struct call_event *event, int index, int side)
{
    const char *key = event->row->args[index].key;
    uint64_t value = event->args[index];

    switch (event->row->args[index].role) {
    case ROLE_FD:
        return side ? out : put_signed(PUT(out, ",\"fd\":"), (int)value);
    case ROLE_FD2:
        return side ? put_number_arg(out, key, (int)value) : out;
    case ROLE_INT:
    case ROLE_RW_FLAGS:
    case ROLE_REMOVE_FLAGS:
        return put_number_arg(out, key, (int)value);
    case ROLE_MODE:
        if (!(event->args[index - 1] & O_CREAT) &&
            (event->args[index - 1] & O_TMPFILE) != O_TMPFILE)
            return out;
        __attribute__((fallthrough));
    case ROLE_UINT:
        return put_number_arg(out, key, (unsigned)value);
    case ROLE_LONG:
        return put_number_arg(out, key, value);
    case ROLE_TEXT:
        return event->text ? put_string_arg(out, key, event->text) : out;
    default:
        return out;
    }
}

static bool moves_bytes(enum call_kind kind)
{
    return kind == CALL_READ || kind == CALL_WRITE || kind == CALL_COPY;
}

static bool has_storage_bytes(const struct call_event *event, int side)
{
    return event->storage_is_known && !side && event->files[0] &&
           event->files[0]->storage_is_counted;
}

static struct call_sums sums_of(const struct call_event *event)
{
    uint64_t ns = event->end_ns - event->start_ns, bytes = event->ret > 0 ? event->ret : 0;

    return event->sums
               ? *event->sums
               : (struct call_sums){1, ns, ns, ns, bytes, bytes, bytes, event->storage_bytes};
}

static struct activity activity_of(const struct call_event *event, int side)
{
    enum call_kind kind = event->row->kind;
    struct call_sums sums = sums_of(event);
    uint64_t bytes = moves_bytes(kind) ? sums.bytes : 0;
    bool writes = kind == CALL_WRITE || side, is_io = kind < CALL_FORK;

    return (struct activity){
        .events = sums.calls,
        .bytes_read = writes ? 0 : bytes,
        .bytes_written = writes ? bytes : 0,
        .io_calls = is_io ? sums.calls : 0,
        .io_ns = is_io && !event->operation ? sums.ns : 0,
        .async_ns = event->operation ? sums.ns : 0,
        .storage_bytes = has_storage_bytes(event, side) ? sums.storage_bytes : 0,
        .bytes_of_known_source = has_storage_bytes(event, side) ? bytes : 0,
    };
}

static bool is_summed(struct process *process, const struct call_event *event, int side)
{
    const struct recording *recording = process->recording;

    if (event->sums)
        return true;
    if (!recording->summing.below_ns || !event->files[side])
        return false;
    /* A sum has no place for a new name, nor for a doubt but one about the offset. */
    if ((event->files[1] && event->row->kind != CALL_COPY) ||
        (event->flags & ~(EVENT_OFFSET_UNCERTAIN | EVENT_LAST_CLOSE)))
        return false;
    struct summable_call call = {name_of(event, side), process->app.text, process->job[JOB_RANK],
                                 event->start_ns, event->end_ns};

    return summing_takes(&recording->summing, &recording->style, &call);
}

static void add_to_sums(struct trace *trace, const struct call_event *event, int side)
{
    const struct trace_style *style = trace->style;
    const struct operation_row *operation = event->operation;
    const char *name = name_of(event, side);
    struct call_sums sums = sums_of(event);
    struct sum_key key = {
        .file_hash = event->files[side]->hash,
        .interval_start_ns =
            event->start_ns - (event->start_ns + style->wall_offset_ns) % style->interval_ns,
        .name = name,
        .syscall = syscall_of(event, name),
        .via = operation ? via_name(operation->via) : NULL,
        .op = operation ? operation->name : NULL,
        .error = has_failed(event) ? -event->ret : 0,
        .moves_bytes = moves_bytes(event->row->kind) && !has_failed(event),
        .has_storage_bytes = has_storage_bytes(event, side),
        .kept_in_doubt = event->files[side]->kept_in_doubt,
    };

    sums_add(trace, &key, &sums);
}

static void write_whole(struct trace *trace, const struct call_event *event, int side)
{
    const struct syscall_row *row = event->row;
    struct named_file *file = event->files[side], *other = event->files[!side];
    const char *name = name_of(event, side);
    uint64_t program =
        row->kind == CALL_EXEC && event->text ? trace_name_string(trace, event->text) : 0;
    char *out = trace_begin(trace, event->text ? strlen(event->text) * ESCAPE_GROWTH : 0);

    out = PUT(stpcpy(out, name), "\",\"cat\":\"POSIX");
    out = trace_begin_args(trace, out, event->tid);
    if (file)
        out = put_file(PUT(out, ",\"fhash\":"), file);
    if (event->operation) {
        out = put_string_arg(out, "via", via_name(event->operation->via));
        out = put_string_arg(out, "op", event->operation->name);
    }
    if (syscall_of(event, name))
        out = PUT(stpcpy(PUT(out, ",\"syscall\":\""), row->syscall), "\"");
    out = put_result(out, event);
    for (size_t i = 0; i < ARRAY_SIZE(row->args); i++)
        if (row->args[i].key)
            out = put_argument(out, event, i, side);
    if (has_storage_bytes(event, side))
        out = put_unsigned(PUT(out, ",\"storage_bytes\":"), event->storage_bytes);
    if (moves_bytes(row->kind)) {
        out = put_unsigned(PUT(out, ",\"count\":"),
                           event->count > INT64_MAX ? INT64_MAX : event->count);
        out = put_signed(PUT(out, ",\"offset\":"), event->offsets[side]);
    }
    if (other)
        out = put_file(put_key(out, row->kind == CALL_COPY ? "peer_fhash" : "newpath_hash"), other);
    if (program)
        out = put_hash_arg(out, "exec_hash", program);
    trace_end(trace, put_flags(out, flags_of(event)), event->start_ns, event->end_ns);
}

void call_event_write_side(struct process *process, const struct call_event *event, int side)
{
    const struct syscall_row *row = event->row;
    struct trace *trace = process_trace(process);
    struct named_file *file = event->files[side];

    if (!event->sums && !process_admits(process, trace, event->start_ns, event->end_ns))
        return;
    if (is_summed(process, event, side))
        add_to_sums(trace, event, side);
    else
        write_whole(trace, event, side);
    struct activity activity = activity_of(event, side);

    process_count(process, trace, file, &activity);
    process->did_io = true;
    trace->wanted |= row->kind < CALL_FORK;
    if (event->flags & EVENT_UNFINISHED)
        INCREASE(process->recording->ledger.unfinished, 1);
    if (moves_bytes(row->kind))
        process_settle_app(process);
    else if (row->kind == CALL_MMAP && event->ret >= 0)
        INCREASE(process->recording->ledger.mappings, 1);
    else if (row->kind == CALL_OPEN && event->ret < 0 && file)
        stdio_note_failed_open(process, event->tid, event->start_ns, file);
}

void call_event_write(struct process *process, const struct call_event *event)
{
    if (event->row->kind != CALL_COPY || event->is_data[0])
        call_event_write_side(process, event, 0);
    if (event->row->kind == CALL_COPY && event->is_data[1])
        call_event_write_side(process, event, 1);
}
