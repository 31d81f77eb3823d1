#include "posix.h"

#include "call_event.h"
#include "daemon/recording/announce.h"
#include "daemon/recording/deliver.h"
#include "layer.h"
#include "stdio_calls.h"
#include "tallies.h"
#include "wrapped_calls.h"

#include <sys/wait.h>

/* Most records come this way, so all that it calls is inlined. */
__attribute__((flatten)) static int read_transfer(struct process *process, const void *bytes,
                                                  size_t size __attribute__((unused)))
{
    const struct transfer_record *record = bytes;
    const __u64 args[6] = {record->fd};
    struct target target;
    /* With any member left out, the compiler clears them all first, in a slow way. */
    const struct call_facts call = {
        .row = syscall_row(record->header.nr),
        .operation = NULL,
        .tid = {record->header.tid[0], record->header.tid[1]},
        .flags = record->header.flags,
        .start_ns = record->start_ns,
        .end_ns = record->end_ns,
        .ret = record->ret,
        .count = record->count,
        .storage_bytes = record->storage_bytes,
        .args = args,
        .targets = &target,
        .offsets = {record->offset, 0},
        .text = NULL,
        .sums = NULL,
    };

    if (!call.row || !(call.row->traits & TRAIT_TRANSFERS))
        return -EINVAL;
    int result = process_find_file(process, record->file_id, &target);

    if (!result)
        call_deliver(process, record->header.audience, &call);
    return result;
}

static int read_call(struct process *process, const void *bytes, size_t size)
{
    const struct call_record *record = bytes;
    uint8_t audience = record->header.audience;
    struct call_facts call;
    struct target targets[2];
    int result = call_read(process, record, sizeof(*record), size, &call, targets);

    if (result)
        return result;
    call_deliver(process, audience, &call);
    if (call.row->kind == CALL_CHDIR && record->target[1].file_id)
        announce_folder(process, audience, &targets[0], &record->target[1],
                        targets[0].bytes + size_of_path(&targets[0].path));
    else if (call.row->kind == CALL_OPEN && call.ret < 0)
        stdio_note_failed_open(process, call.tid[0], call.start_ns, &targets[0]);
    if (call.row->kind == CALL_OPEN)
        wrapped_note_open(process, call.tid[0], call.end_ns, &targets[0]);
    else if (call.row->kind == CALL_EXEC && call.ret >= 0)
        wrapped_note_exec(process, call.start_ns);
    if (call.flags & EVENT_LAST_CLOSE)
        files_close(&process->share->files, record->target[0].file_id);
    return 0;
}

void posix_deliver_exit(struct process *process)
{
    const struct process_entry *entry = process->entry;
    int code = entry->exit_code;
    const struct arg args[] = {WIFSIGNALED(code) ? INTEGER_ARG("signal", WTERMSIG(code))
                                                 : INTEGER_ARG("status", WEXITSTATUS(code)),
                               INTEGER_ARG("oom_killed", 1)};
    const struct event event = {
        .name = "exit",
        .category = "POSIX",
        .layer = LAYER_POSIX,
        .traits = EVENT_IS_INCIDENTAL | EVENT_IS_LAST,
        .tid = {entry->views[0].pid, entry->views[1].pid},
        .start_ns = entry->end_ns,
        .end_ns = entry->end_ns,
        .args = args,
        .arg_count = WIFSIGNALED(code) && (code & KILLED_FOR_MEMORY) ? 2 : 1,
    };

    deliver_event(process, ~AUDIENCE_OF_FLAGS(entry->paused.any), &event);
}

/* Its programs are the core's two hooks on syscalls, which other layers pass through too. */
const struct layer posix_layer = {
    .readers = {{RECORD_TRANSFER, sizeof(struct transfer_record), read_transfer},
                {RECORD_CALL, sizeof(struct call_record), read_call},
                {RECORD_TALLY, sizeof(struct tally), tallies_read}},
    .harvest = tallies_harvest,
    .forget = tallies_forget,
};
