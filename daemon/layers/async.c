#include "async.h"

#include "call_event.h"
#include "daemon/kernel/preemption.h"
#include "daemon/kernel/programs.h"
#include "daemon/recording/announce.h"
#include "daemon/recording/deliver.h"
#include "daemon/recording/member.h"
#include "layer.h"

#include <bpf/libbpf.h>
#include <fcntl.h>

#define SHARES_WAITING_MAX 131072 /* twice the largest completion queue */
#define WAITING_ANYWAY 1024       /* to a process, however many its share has */
#define DIRECT_OPENS 16

/* It holds its files: a request may outlast their descriptors. */
struct request {
    uint64_t key;
    struct request *prev, *next; /* AIO requests with one key, oldest first */
    struct request_tag tag;
    uint8_t audience;
    struct call_facts call;
    __u64 args[6];
    struct target targets[2];
    uint64_t closer; /* for an open, the key of the close that waits behind it */
    UT_hash_handle hh;
    char text[];
};

/* The two layers share it, as io_uring's state. */
struct queue {
    struct request *requests;
    size_t count;
    bool has_shed_opens;
    uint64_t direct_opens[DIRECT_OPENS]; /* by slot, the key of the latest open into it */
};

static bool opens(const struct request *request)
{
    return request->call.row->traits & TRAIT_OPENS;
}

/* The kernel copies an iocb, so a program may submit many from one, told apart by their data. */
static uint64_t key_of(const struct request_tag *tag)
{
    return tag->token ^ (tag->via == VIA_AIO ? tag->user_data * 0x9e3779b97f4a7c15ull : 0);
}

static struct request *find_waiting(struct queue *queue, uint64_t key)
{
    struct request *oldest = NULL;

    if (queue)
        TABLE_FIND(queue->requests, key, oldest);
    return oldest;
}

static void add_waiting(struct process *process, struct queue *queue, struct request *request)
{
    struct request *oldest = find_waiting(queue, request->key);

    if (oldest) {
        oldest->prev->call.flags |= EVENT_RESULT_UNCERTAIN;
        request->call.flags |= EVENT_RESULT_UNCERTAIN;
    } else {
        TABLE_ADD(queue->requests, key, request);
    }
    DL_APPEND(oldest, request);
    queue->count++;
    INCREASE(process->share->waiting_requests, 1);
}

static size_t size_of_request(const char *text)
{
    return sizeof(struct request) + strlen(text) + 1;
}

static void discard(struct process *process, struct request *request)
{
    struct queue *queue = process->layer_state[LAYER_IO_URING];
    struct request *oldest = find_waiting(queue, request->key), *rest = oldest;
    struct allowance *memory = &process->share->memory;

    DL_DELETE(rest, request);
    if (request == oldest) {
        HASH_DEL(queue->requests, request);
        if (rest)
            TABLE_ADD(queue->requests, key, rest);
    }
    queue->count--;
    INCREASE(process->share->waiting_requests, -1);
    target_free(&request->targets[0], memory);
    target_free(&request->targets[1], memory);
    allowance_give_back(memory, request, size_of_request(request->text));
}

/* How long it took is unknown: it may have succeeded at once, with its completion skipped. */
static void give_up(struct process *process, struct request *request, uint8_t audience)
{
    struct call_facts call = request->call;

    call.flags |= EVENT_UNFINISHED;
    call_deliver(process, request->audience & audience, &call);
    foreach_place (place, opens(request) ? request->audience & audience & process->audience : 0)
        kernel_note_lost_name(process->members[place]->recording->serial);
    if (!(request->audience &= ~audience))
        discard(process, request);
}

/* Gives up the oldest request, for want of room. */
static void shed(struct process *process, struct queue *queue)
{
    queue->has_shed_opens |= opens(queue->requests);
    give_up(process, queue->requests, queue->requests->audience);
}

static void set_target(struct process *process, struct request *request,
                       const struct target *target)
{
    struct target kept = target_keep(target, &process->share->memory);

    target_free(&request->targets[0], &process->share->memory);
    request->targets[0] = kept;
}

/* A request that waits behind an open into its slot is on that file, whatever is there now. */
static void follow_open(struct process *process, struct queue *queue, struct request *request)
{
    uint64_t *latest = &queue->direct_opens[request->tag.file_slot % DIRECT_OPENS];
    struct request *open = request->tag.deferred ? find_waiting(queue, *latest) : NULL;

    if (opens(request) && request->tag.file_slot)
        *latest = request->key;
    if (!open || !opens(open) || open->tag.file_slot != request->tag.file_slot) {
        if (queue->has_shed_opens && request->tag.deferred && request->tag.file_slot &&
            !opens(request))
            set_target(process, request, &(struct target){.is_unknown = true});
        return;
    }
    set_target(process, request, &open->targets[0]);
    if (request->call.row->kind == CALL_CLOSE && !open->closer)
        open->closer = request->key;
}

static void make_room(struct process *process, struct queue *queue, const struct request_tag *tag)
{
    struct share *share = process->share;
    /* If the kernel has reused an earlier request's memory, that one has ended. */
    struct request *earlier = tag->via == VIA_URING ? find_waiting(queue, key_of(tag)) : NULL;

    /* A program that reaps in user space never shows its completions. */
    if (!earlier && queue->count >= WAITING_ANYWAY &&
        LOAD(share->waiting_requests) >= SHARES_WAITING_MAX)
        shed(process, queue);
    if (earlier)
        give_up(process, earlier, earlier->audience);
}

static int read_submission(struct process *process, const void *bytes, size_t size)
{
    const struct submission_record *record = bytes;
    struct allowance *memory = &process->share->memory;
    uint8_t audience = record->call.header.audience;
    struct call_facts call;
    struct target targets[2];
    int result = call_read(process, &record->call, sizeof(*record), size, &call, targets);

    if (result || !(call.operation = operation_row(record->tag.via, record->tag.opcode)))
        return result ?: -EINVAL;
    struct queue *queue = process->layer_state[LAYER_IO_URING];

    if (!queue)
        queue = process->layer_state[LAYER_IO_URING] =
            memset(allowance_take(memory, sizeof(*queue)), 0, sizeof(*queue));
    make_room(process, queue, &record->tag);
    if (targets[0].file && !target_has_path(&targets[0]) && !call.row->has_two_files &&
        !record->tag.deferred)
        audience = audience_of_file(process, audience, targets[0].file);
    if (!(audience &= process->audience))
        return 0;
    struct request *request = allowance_take(memory, size_of_request(call.text ?: ""));

    *request = (struct request){
        .key = key_of(&record->tag),
        .tag = record->tag,
        .audience = audience,
        .call = call,
        .targets = {target_keep(&targets[0], memory), target_keep(&targets[1], memory)},
    };
    strcpy(request->text, call.text ?: "");
    request->call.text = call.text ? request->text : NULL;
    request->call.args = memcpy(request->args, call.args, sizeof(request->args));
    request->call.targets = request->targets;
    request->call.flags &= EVENT_OFFSET_UNCERTAIN;
    request->call.end_ns = call.start_ns;
    follow_open(process, queue, request);
    add_waiting(process, queue, request);
    if (allowance_is_spent(memory))
        shed(process, queue);
    return 0;
}

/* The kernel announced the new file by its own path; the path as opened is the submission's. */
static void finish_open(struct process *process, struct request *request, struct target *opened)
{
    struct request *closer = find_waiting(process->layer_state[LAYER_IO_URING], request->closer);

    if (target_has_path(&request->targets[0]) && (request->args[2] & O_TMPFILE) != O_TMPFILE) {
        uint64_t id = opened->file->id;

        announce_opened_path(process, request->audience, opened->file, &request->targets[0]);
        process_find_file(process, id, opened);
    }
    set_target(process, request, opened);
    /* Its completion has no file. */
    if (request->closer && closer && closer->call.row->kind == CALL_CLOSE)
        set_target(process, closer, opened);
}

/* If not, its own completion never came, and this is that of a later request, which we lack. */
static bool completes(struct process *process, const struct completion_record *record,
                      const struct request *request, const struct target *used)
{
    const struct file *expected = request->targets[0].file;

    if (request->tag.user_data != record->tag.user_data ||
        request->tag.epoch != record->tag.epoch ||
        (request->tag.via == VIA_URING && request->tag.opcode != record->tag.opcode))
        return false;
    return !record->had_file || opens(request) || request->tag.deferred ||
           (expected ? expected->id == record->file_id : !used->file) ||
           (used->file && audience_of_file(process, request->audience, used->file));
}

static bool completes_an_open(const struct completion_record *record)
{
    const struct operation_row *operation = operation_row(record->tag.via, record->tag.opcode);

    return operation && (syscall_row(operation_spec(operation).nr)->traits & TRAIT_OPENS);
}

static int read_completion(struct process *process, const void *bytes,
                           size_t size __attribute__((unused)))
{
    const struct completion_record *record = bytes;
    struct queue *queue = process->layer_state[LAYER_IO_URING];
    struct request *request = find_waiting(queue, key_of(&record->tag));
    struct target used;
    int result = request ? process_find_file(process, record->file_id, &used) : 0;

    /* The path that the file was opened by went with the submission. */
    if (!request && queue && queue->has_shed_opens && completes_an_open(record))
        files_disown(&process->share->files, record->file_id);
    if (result || !request)
        return result;
    if (!completes(process, record, request, &used)) {
        give_up(process, request, request->audience);
        return 0;
    }
    if (record->withdrawn) {
        discard(process, request->prev);
        return 0;
    }
    const struct target *own = &request->targets[0];

    if (opens(request) && used.file)
        finish_open(process, request, &used);
    else if (!opens(request) && record->had_file &&
             !(own->file && own->file->id == record->file_id && !target_has_path(own)))
        set_target(process, request, &used);
    request->call.end_ns = record->end_ns;
    request->call.ret = record->ret;
    call_deliver(process, request->audience, &request->call);
    discard(process, request);
    return 0;
}

static void settle(struct process *process, uint8_t audience)
{
    struct queue *queue = process->layer_state[LAYER_IO_URING];
    size_t count = 0;

    if (!queue)
        return;
    /* Listed first, since giving one up changes the table. */
    AUTO_FREE struct request **all = must(calloc(queue->count + 1, sizeof(*all)));

    for (struct request *oldest = queue->requests; oldest; oldest = oldest->hh.next)
        for (struct request *request = oldest; request; request = request->next)
            all[count++] = request;
    for (size_t i = 0; i < count; i++)
        give_up(process, all[i], audience);
}

static void preview(struct process *process, uint8_t audience)
{
    const struct queue *queue = process->layer_state[LAYER_IO_URING];

    for (struct request *oldest = queue->requests; oldest; oldest = oldest->hh.next) {
        for (struct request *request = oldest; request; request = request->next) {
            struct call_facts call = request->call;

            call.flags |= EVENT_UNFINISHED;
            call_deliver(process, request->audience & audience, &call);
        }
    }
}

static void forget(struct process *process)
{
    settle(process, UINT8_MAX);
    allowance_give_back(&process->share->memory, process->layer_state[LAYER_IO_URING],
                        sizeof(struct queue));
}

size_t async_queue_depth(const struct process *process, uint8_t audience)
{
    const struct queue *queue = process->layer_state[LAYER_IO_URING];
    size_t depth = 0;

    for (struct request *oldest = queue ? queue->requests : NULL; oldest; oldest = oldest->hh.next)
        for (struct request *request = oldest; request; request = request->next)
            depth += !!(request->audience & audience);
    return depth;
}

/* io_uring_short_write came in Linux 6.0, as did the arguments that we expect of the other two. */
static bool aim_at_io_uring(void)
{
    struct bpf_program *submit = program_named("on_uring_submit");

    if (bpf_program__type(submit) == BPF_PROG_TYPE_TRACEPOINT)
        return perf_tracepoint_exists("io_uring/io_uring_submit_req");
    return !bpf_program__set_attach_target(submit, 0, "io_uring_short_write") &&
           (!bpf_program__set_attach_target(submit, 0, "io_uring_submit_req") ||
            !bpf_program__set_attach_target(submit, 0, "io_uring_submit_sqe"));
}

const struct layer io_uring_layer = {
    .programs = PROGRAMS("on_uring_submit", "on_uring_complete"),
    .is_supported = aim_at_io_uring,
    .readers = {{RECORD_SUBMISSION, sizeof(struct submission_record), read_submission},
                {RECORD_COMPLETION, sizeof(struct completion_record), read_completion}},
    .settle = settle,
    .preview = preview,
    .forget = forget,
};

/* The syscall hooks make its records, and io_uring's readers read them. */
const struct layer aio_layer = {};
