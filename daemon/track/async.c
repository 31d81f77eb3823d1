#include "async.h"

#include "calls.h"
#include "daemon/kernel/programs.h"
#include "naming.h"

#include <fcntl.h>

#define WAITING_MAX 131072 /* twice the largest completion queue */
#define IORING_FSYNC_DATASYNC 1

/* It holds names, not ids: a request may outlast its file's descriptor. */
struct waiting_request {
    uint64_t key;
    struct waiting_request *prev, *next; /* AIO requests with one key, oldest first */
    struct request_tag tag;
    struct call_event event;
    __u64 args[6];
    uint64_t file_id;
    uint64_t opener; /* the key of the waiting open that will fill its slot */
    char *paths[2], *text;
    bool doubtful, name_is_lost;
    UT_hash_handle hh;
};

static bool opens(const struct waiting_request *request)
{
    return request->event.row->kind == CALL_OPEN || request->event.row->kind == CALL_OPEN_HOW;
}

static void set_file(struct waiting_request *request, int side, enum verdict verdict,
                     const char *path)
{
    free(request->paths[side]);
    request->paths[side] = verdict >= VERDICT_FILTERED && path ? copy_string(path) : NULL;
    request->event.is_data[side] = verdict == VERDICT_DATA;
}

static enum verdict set_open_file(struct process *process, struct waiting_request *request,
                                  uint64_t id, uint64_t record_ns)
{
    struct named_file *file = NULL;
    enum verdict verdict = naming_by_id(process, id, record_ns, &file);

    request->file_id = id;
    set_file(request, 0, verdict, file ? file->path : NULL);
    request->event.flags &= ~EVENT_FILTER_UNCERTAIN;
    request->event.flags |= file && file->kept_in_doubt ? EVENT_FILTER_UNCERTAIN : 0;
    return verdict;
}

static void free_request(struct waiting_request *request)
{
    free(request->paths[0]);
    free(request->paths[1]);
    free(request->text);
    free(request);
}

/* The kernel copies an iocb, so a program may submit many from one, told apart by their data. */
static uint64_t key_of(const struct request_tag *tag)
{
    return tag->token ^ (tag->via == VIA_AIO ? tag->user_data * 0x9e3779b97f4a7c15ull : 0);
}

static struct waiting_request *find_waiting(struct process *process, uint64_t key)
{
    struct waiting_request *oldest;

    TABLE_FIND(process->requests, key, oldest);
    return oldest;
}

static void add_waiting(struct process *process, struct waiting_request *request)
{
    struct waiting_request *oldest = find_waiting(process, request->key);

    if (oldest) {
        oldest->prev->event.flags |= EVENT_RESULT_UNCERTAIN;
        request->event.flags |= EVENT_RESULT_UNCERTAIN;
    } else {
        TABLE_ADD(process->requests, key, request);
    }
    DL_APPEND(oldest, request);
    process->request_count++;
}

static void write_and_free(struct process *process, struct waiting_request *request)
{
    struct waiting_request *oldest = find_waiting(process, request->key), *rest = oldest;
    struct call_event *event = &request->event;

    DL_DELETE(rest, request);
    if (request == oldest) {
        HASH_DEL(process->requests, request);
        if (rest)
            TABLE_ADD(process->requests, key, rest);
    }
    process->request_count--;
    if (event->is_data[0] || event->is_data[1])
        calls_write_named(process, event, request->paths);
    free_request(request);
}

/* How long it took is unknown: it may have succeeded at once, with its completion skipped. */
static void give_up(struct process *process, struct waiting_request *request)
{
    request->event.flags |= EVENT_UNFINISHED;
    if (opens(request))
        STORE(kernel_recording(process->recording->serial)->lost_names, true);
    write_and_free(process, request);
}

/* Returns whether the request may turn out to be on a data file. */
static bool name_files(struct process *process, struct waiting_request *request,
                       const struct submission_record *record)
{
    const struct call_record *call = &record->call;
    const char *bytes = (const char *)(record + 1);
    enum verdict verdicts[2] = {};
    struct file_name name;

    for (int side = 0; side < 2; side++) {
        const struct target_record *target = &call->target[side];

        if (side == 0 && request->event.row->kind != CALL_COPY && !target->path.typed) {
            verdicts[0] = set_open_file(process, request, target->file_id, call->start_ns);
        } else {
            verdicts[side] = naming_by_target(process, target, bytes, call->start_ns, &name);
            set_file(request, side, verdicts[side], name.path.text);
            if (verdicts[side] >= VERDICT_FILTERED) {
                request->doubtful |= name.doubtful;
                request->name_is_lost |= name.name_is_lost;
                request->event.flags |= name.kept_in_doubt ? EVENT_FILTER_UNCERTAIN : 0;
            }
        }
        bytes += target->path.walked + target->path.typed;
    }
    if (call->text_size)
        request->event.text = request->text = copy_string(bytes);
    if (verdicts[0] == VERDICT_UNKNOWN || verdicts[1] == VERDICT_UNKNOWN) {
        process_drop_event(process, call->start_ns, call->start_ns);
        return false;
    }
    return verdicts[0] == VERDICT_DATA || verdicts[1] == VERDICT_DATA || opens(request) ||
           request->tag.deferred;
}

/* A request that waits behind an open into its slot is on that file, whatever is there now. */
static void follow_open(struct process *process, struct waiting_request *request)
{
    uint64_t *latest = &process->direct_opens[request->tag.file_slot % DIRECT_OPENS];
    struct waiting_request *open = request->tag.deferred ? find_waiting(process, *latest) : NULL;

    if (opens(request) && request->tag.file_slot)
        *latest = request->key;
    if (!open || !opens(open) || open->tag.file_slot != request->tag.file_slot)
        return;
    set_file(request, 0, open->event.is_data[0] ? VERDICT_DATA : VERDICT_FILTERED, open->paths[0]);
    request->file_id = NOT_A_FILE;
    request->opener = open->key;
}

static const char *event_name(const struct waiting_request *request)
{
    const struct syscall_row *row = request->event.row;

    if (row->kind == CALL_READ || row->kind == CALL_WRITE)
        return row->kind == CALL_READ ? "pread" : "pwrite";
    return equals(row->name, "fsync") && (request->args[1] & IORING_FSYNC_DATASYNC) ? "fdatasync"
                                                                                    : row->name;
}

void async_handle_submission(struct process *process, const struct submission_record *record)
{
    const struct operation_row *operation = operation_row(record->tag.via, record->tag.opcode);
    const struct call_record *call = &record->call;
    /* If the kernel has reused an earlier request's memory, that one has ended. */
    struct waiting_request *request =
        record->tag.via == VIA_URING ? find_waiting(process, key_of(&record->tag)) : NULL;

    if (request || process->request_count >= WAITING_MAX)
        give_up(process, request ?: process->requests);
    if (!operation || !syscall_row(call->header.nr))
        return;
    request = NEW(struct waiting_request);
    request->key = key_of(&record->tag);
    request->tag = record->tag;
    memcpy(request->args, call->args, sizeof(request->args));
    request->event = (struct call_event){
        .row = syscall_row(call->header.nr),
        .operation = operation,
        .tid = call->tid,
        .flags = call->header.flags & EVENT_OFFSET_UNCERTAIN,
        .start_ns = call->start_ns,
        .end_ns = call->start_ns,
        .count = call->count,
        .args = request->args,
        .offsets = {call->target[0].offset, call->target[1].offset},
    };
    request->event.name = event_name(request);
    if (!name_files(process, request, record)) {
        free_request(request);
        return;
    }
    follow_open(process, request);
    add_waiting(process, request);
}

/* The kernel announced the new file by its own path; the path as opened is the submission's. */
static void finish_open(struct process *process, struct waiting_request *request,
                        const struct completion_record *record)
{
    if (request->paths[0] && (request->args[2] & O_TMPFILE) != O_TMPFILE)
        naming_set_opened_path(process, record->file_id, record->end_ns, request->paths[0],
                               request->doubtful, request->name_is_lost);
    set_open_file(process, request, record->file_id, record->end_ns);
    /* For a close behind it, whose completion has no file. */
    for (struct waiting_request *next = request->hh.next; next && request->tag.file_slot;
         next = next->hh.next)
        if (next->opener == request->key && next->event.row->kind == CALL_CLOSE) {
            set_open_file(process, next, record->file_id, record->end_ns);
            break;
        }
}

/* If not, its own completion never came, and this is that of a later request, which we lack. */
static bool completes(struct process *process, const struct completion_record *record,
                      const struct waiting_request *request)
{
    struct named_file *file;

    if (request->tag.user_data != record->tag.user_data ||
        request->tag.epoch != record->tag.epoch ||
        (request->tag.via == VIA_URING && request->tag.opcode != record->tag.opcode))
        return false;
    return !record->had_file || record->file_id == request->file_id || opens(request) ||
           request->tag.deferred ||
           naming_by_id(process, record->file_id, record->end_ns, &file) == VERDICT_DATA;
}

void async_handle_completion(struct process *process, const struct completion_record *record)
{
    struct waiting_request *request = find_waiting(process, key_of(&record->tag));

    if (!request)
        return;
    if (!completes(process, record, request)) {
        give_up(process, request);
        return;
    }
    if (record->withdrawn) {
        request = request->prev;
        request->event.is_data[0] = false;
    } else if (opens(request)) {
        if (record->file_id > UNANNOUNCED)
            finish_open(process, request, record);
    } else if (record->had_file && record->file_id != request->file_id &&
               set_open_file(process, request, record->file_id, record->end_ns) ==
                   VERDICT_UNKNOWN) {
        process_drop_event(process, request->event.start_ns, record->end_ns);
    }
    request->event.end_ns = record->end_ns;
    request->event.ret = record->ret;
    write_and_free(process, request);
}

void async_give_up(struct process *process)
{
    while (process->requests)
        give_up(process, process->requests);
}
