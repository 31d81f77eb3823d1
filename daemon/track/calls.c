#include "calls.h"

#include "naming.h"

void calls_write_named(struct process *process, struct call_event *event, char *const paths[2])
{
    struct trace *trace = process_trace(process);

    for (int i = 0; i < 2 && !trace_is_backed_up(trace); i++)
        event->files[i] = paths[i] ? trace_name_file(trace, paths[i], strlen(paths[i])) : NULL;
    if (event->files[0] || event->files[1])
        call_event_write(process, event);
    else
        process_drop_event(process, event->start_ns, event->end_ns);
}

static void write_on_open_file(struct process *process, struct call_event *event, uint64_t file_id)
{
    event->files[0] = naming_for_event(process, file_id, event->start_ns, event->end_ns);
    if (event->files[0])
        call_event_write_side(process, event, 0);
}

/* Most records come this way, so all that it calls is inlined. */
__attribute__((flatten)) void calls_handle_transfer(struct process *process,
                                                    const struct transfer_record *record)
{
    const __u64 args[6] = {record->fd};
    /* With any member left out, the compiler clears them all first, in a slow way. */
    struct call_event event = {
        .row = syscall_row(record->header.nr),
        .operation = NULL,
        .name = NULL,
        .tid = record->tid,
        .flags = record->header.flags,
        .start_ns = record->start_ns,
        .end_ns = record->end_ns,
        .ret = record->ret,
        .count = record->count,
        .storage_is_known = record->storage_bytes >= 0,
        .storage_bytes = record->storage_bytes,
        .args = args,
        .files = {NULL, NULL},
        .is_data = {false, false},
        .offsets = {record->offset, 0},
        .text = NULL,
        .sums = NULL,
    };

    if (event.row)
        write_on_open_file(process, &event, record->file_id);
}

void calls_handle_tally(struct process *process, const struct tally *tally,
                        const struct call_sums *sums)
{
    static const __u64 no_args[6];
    struct call_event event = {
        .row = syscall_row(tally->header.nr),
        .start_ns = tally->interval_start_ns,
        .ret = -(int64_t)tally->error,
        .storage_is_known = tally->storage_is_known,
        .args = no_args,
        .sums = sums,
    };
    enum verdict verdict = naming_by_id(process, tally->file_id, tally->first_ns, &event.files[0]);

    if (verdict == VERDICT_FILTERED)
        return;
    if (verdict == VERDICT_DATA && event.row && process->recording->style.interval_ns &&
        !trace_is_backed_up(process_trace(process)))
        call_event_write_side(process, &event, 0);
    else
        process_drop_events(process, sums->calls, tally->first_ns, now_ns());
}

static size_t size_of_path(const struct path_bytes *path)
{
    return path->walked + path->typed;
}

/* A failed exec counts only under a data dir, since every search of PATH makes a few. */
static void write_exec(struct process *process, struct call_event *event,
                       const struct call_record *record)
{
    struct file_name name;
    enum verdict verdict = naming_by_target(process, &record->target[0], (const char *)(record + 1),
                                            event->end_ns, &name);

    if (verdict == VERDICT_DATA || (verdict == VERDICT_FILTERED && event->ret == 0)) {
        if (event->ret && name.kept_in_doubt)
            event->flags |= EVENT_FILTER_UNCERTAIN;
        event->text = name.path.text;
        call_event_write_side(process, event, 0);
        event->text = NULL;
    }
}

static void write_on_targets(struct process *process, struct call_event *event,
                             const struct call_record *record)
{
    const char *bytes = (const char *)(record + 1);
    struct file_name names[2];
    enum verdict verdicts[2] = {};

    for (int i = 0; i < 2; i++) {
        if (i == 1 && event->row->kind == CALL_CHDIR) {
            if (record->target[1].file_id)
                naming_enter_folder(process, &record->target[1], bytes,
                                    verdicts[0] >= VERDICT_FILTERED ? &names[0] : NULL);
            break;
        }
        verdicts[i] =
            naming_by_target(process, &record->target[i], bytes, event->end_ns, &names[i]);
        event->is_data[i] = verdicts[i] == VERDICT_DATA;
        bytes += size_of_path(&record->target[i].path);
    }
    if (verdicts[0] == VERDICT_UNKNOWN || verdicts[1] == VERDICT_UNKNOWN) {
        process_drop_event(process, event->start_ns, event->end_ns);
        if (event->row->kind != CALL_COPY)
            return;
    }
    if (!event->is_data[0] && !event->is_data[1])
        return;
    struct trace *trace = process_trace(process);

    for (int i = 0; i < 2 && !trace_is_backed_up(trace); i++)
        if (verdicts[i] >= VERDICT_FILTERED)
            event->files[i] = naming_write(trace, &names[i]);
    if (record->text_size)
        event->text = bytes;
    if (event->files[0] || event->files[1])
        call_event_write(process, event);
    else
        process_drop_event(process, event->start_ns, event->end_ns);
}

void calls_handle_call(struct process *process, const struct call_record *record)
{
    const struct target_record *first = &record->target[0];
    struct call_event event = {
        .row = syscall_row(record->header.nr),
        .tid = record->tid,
        .flags = record->header.flags,
        .start_ns = record->start_ns,
        .end_ns = record->end_ns,
        .ret = record->ret,
        .count = record->count,
        .storage_is_known = record->storage_bytes >= 0,
        .storage_bytes = record->storage_bytes,
        .args = record->args,
        .offsets = {first->offset, record->target[1].offset},
    };

    if (!event.row)
        return;
    enum call_kind kind = event.row->kind;
    bool one_open_file = !first->path.typed && !first->path.from_cwd && !record->text_size &&
                         !record->target[1].path.typed && kind != CALL_COPY && kind != CALL_CHDIR;

    if (kind == CALL_EXEC)
        write_exec(process, &event, record);
    else if (kind >= CALL_SYNC || (kind == CALL_MSYNC && first->file_id == NOT_A_FILE))
        call_event_write_side(process, &event, 0);
    else if (one_open_file)
        write_on_open_file(process, &event, first->file_id);
    else
        write_on_targets(process, &event, record);
    if (event.flags & EVENT_LAST_CLOSE)
        open_files_close(&process->recording->files, first->file_id);
}
