#include "output.h"

#include "gzip.h"

#define QUEUE_LIMIT (32 << 20)   /* past this, events are counted as lost instead of formatted */
#define QUEUE_CEILING (48 << 20) /* past this, a process that ends gets no file to say so */
#define HELD_LIMIT (2 << 20)     /* as QUEUE_LIMIT, for a file that waits for room */
#define HELD_CEILING (16 << 20)  /* past this, a process that ends does not wait for a file */
#define RETRY_NS NS_PER_SECOND
#define TICK_NS (100 * NS_PER_MS)

struct output_file {
    char *stem;
    uint64_t handle;  /* the agent's, once the file has content */
    uint64_t held_in; /* the round in which it last found no room; 0 after a write */
    bool queued;      /* only its shard touches this */
    bool failed;
};

struct chunk {
    struct chunk *prev, *next;
    struct output_file *file; /* NULL for a summary, which replaces the one before it */
    uint64_t ticket;
    uint64_t events;
    bool last, was_held;
    size_t size;
    char *bytes; /* NULL while it only holds a turn */
};

struct output {
    struct output *next;
    struct outbox *outbox;
    struct agent agent;
    pthread_cond_t work;
    struct chunk *queue; /* its head stays until it is written */
    struct chunk *held;  /* found no room, and go back before the queue for the next round */
    size_t queued_bytes, held_bytes; /* the first includes the second */
    uint64_t round, retry_ns;
    bool retry_asked, round_gained, is_last_round;
    bool new_files_wait;               /* for the rest of this round */
    char *held_problem, *stay_problem; /* in the ledger while chunks, or moves, wait for room */
    uint64_t asked_ns;                 /* when the agent got its present task; 0 if it has none */
    uint64_t spooled, moved; /* closed files that have gone into the spool, and out of it */
    uint64_t due;            /* how many somebody waits to see moved */
    uint64_t turn_ticket;    /* chunks up to this are written before more is moved */
    uint64_t last_handle;
    unsigned references, watchers;
    bool compress, spools;
    bool abandoned;
};

void outbox_init(struct outbox *outbox, struct ledger *ledger)
{
    *outbox = (struct outbox){
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .ledger = ledger,
    };
    condition_init(&outbox->progressed);
}

static bool is_stalled(const struct output *output, uint64_t patience_ns)
{
    return output->asked_ns && now_ns() - output->asked_ns > patience_ns;
}

struct flush {
    uint64_t ticket, patience_ns, ticked_ns;
    void (*tick)(void *);
    void *argument;
    uint64_t deadline_ns;
};

static bool await_progress(struct output *output, struct flush *flush)
{
    if (is_stalled(output, flush->patience_ns) || now_ns() > flush->deadline_ns)
        return false;
    wait_at_most(&output->outbox->progressed, &output->outbox->mutex, TICK_NS);
    if (flush->tick && now_ns() - flush->ticked_ns > NS_PER_SECOND) {
        flush->ticked_ns = now_ns();
        flush->tick(flush->argument);
    }
    return true;
}

static bool flush_output(struct output *output, struct flush *flush)
{
    output->retry_asked = output->held;
    pthread_cond_signal(&output->work);
    while (output->retry_asked || (output->queue && output->queue->ticket <= flush->ticket))
        if (!await_progress(output, flush))
            return false;
    uint64_t due = output->due = output->spooled;

    pthread_cond_signal(&output->work);
    while (output->moved < due)
        if (!await_progress(output, flush))
            return false;
    return true;
}

static bool flush_outbox(struct outbox *outbox, struct flush flush)
{
    LOCKED(&outbox->mutex);
    bool flushed = true;

    flush.ticket = outbox->last_ticket;
    for (struct output *output = outbox->outputs; output && flushed; output = output->next) {
        output->watchers++;
        flushed = flush_output(output, &flush);
        if (--output->watchers == 0)
            pthread_cond_signal(&output->work);
    }
    return flushed;
}

bool outbox_flush_ticking(struct outbox *outbox, uint64_t patience_ns, void (*tick)(void *),
                          void *argument)
{
    return flush_outbox(outbox,
                        (struct flush){0, patience_ns, now_ns(), tick, argument, UINT64_MAX});
}

bool outbox_flush_within(struct outbox *outbox, uint64_t limit_ns)
{
    return flush_outbox(
        outbox, (struct flush){.patience_ns = limit_ns, .deadline_ns = now_ns() + limit_ns});
}

void outbox_close(struct outbox *outbox, uint64_t patience_ns)
{
    LOCKED(&outbox->mutex);

    while (outbox->outputs) {
        for (struct output *output = outbox->outputs; output; output = output->next) {
            if (output->abandoned || !is_stalled(output, patience_ns))
                continue;
            ledger_add_problem(outbox->ledger,
                               output->spools
                                   ? "the output folder or the spool does not answer"
                                   : "the output folder does not answer, so the rest of the trace "
                                     "was given up; choose another with -o");
            STORE(output->abandoned, true);
            agent_interrupt(&output->agent);
        }
        wait_at_most(&outbox->progressed, &outbox->mutex, TICK_NS);
    }
}

size_t outbox_queued_bytes(struct outbox *outbox)
{
    LOCKED(&outbox->mutex);
    size_t bytes = 0;

    for (struct output *output = outbox->outputs; output; output = output->next)
        bytes += output->queued_bytes;
    return bytes;
}

bool outbox_lacks_room(struct outbox *outbox)
{
    LOCKED(&outbox->mutex);

    for (struct output *output = outbox->outputs; output; output = output->next)
        if (LOAD(output->held_problem) || LOAD(output->stay_problem))
            return true;
    return false;
}

static uint64_t number_in(const struct dft_message *reply, const char *key, uint64_t otherwise)
{
    const char *text = dft_message_get(reply, key);

    return text ? strtoull(text, NULL, 10) : otherwise;
}

static void note_asked(struct output *output)
{
    LOCKED(&output->outbox->mutex);

    output->asked_ns = now_ns();
}

static void withdraw_problem(struct output *output, char **problem)
{
    AUTO_FREE char *text = *problem;

    if (text)
        ledger_withdraw_problem(output->outbox->ledger, text);
    STORE(*problem, NULL);
}

/*
 * Has the agent do one thing, and enters what came of it in the ledger. -EAGAIN if it can be tried
 * again when there is room; `problem` then says so, unless it is set already.
 */
static int ask(struct output *output, const struct dft_message *request, const void *bytes,
               size_t size, char **problem)
{
    struct ledger *ledger = output->outbox->ledger;
    AUTO_MESSAGE struct dft_message reply = {};
    struct failure failure;

    note_asked(output);
    int result = agent_ask(&output->agent, request, bytes, size, &reply, &failure);

    if (dft_message_get(&reply, "no_room")) {
        result = -EAGAIN;
        if (!*problem) {
            STORE(*problem, format_string("%s (this will be tried again)", failure.text));
            ledger_add_problem(ledger, *problem);
        }
    } else if (result && !LOAD(output->abandoned)) {
        ledger_add_problem(ledger, failure.text);
    }
    if (dft_message_get(&reply, "trace"))
        ledger_add_trace(ledger, dft_message_get(&reply, "trace"));
    INCREASE(ledger->unwritten, number_in(&reply, "lost", 0));
    LOCKED(&output->outbox->mutex);

    output->asked_ns = 0;
    output->spooled = number_in(&reply, "spooled", output->spooled);
    output->moved = result == -EPIPE ? output->spooled : number_in(&reply, "moved", output->moved);
    return result;
}

static int order(struct output *output, const char *what)
{
    AUTO_MESSAGE struct dft_message request = {};

    dft_message_add(&request, what, "1");
    return ask(output, &request, NULL, 0, &output->stay_problem);
}

static int send_chunk(struct output *output, const struct chunk *chunk)
{
    AUTO_MESSAGE struct dft_message request = {};
    struct output_file *file = chunk->file;
    uint64_t handle = file->handle ?: ++output->last_handle;

    if (!file->handle)
        dft_message_add(&request, "create", file->stem ?: "");
    dft_message_addf(&request, "file", "%lu", handle);
    dft_message_addf(&request, "size", "%zu", chunk->size);
    dft_message_addf(&request, "events", "%lu", chunk->events);
    if (chunk->last)
        dft_message_add(&request, "close", "1");
    if (!output->is_last_round)
        dft_message_add(&request, "patient", "1");
    int result = ask(output, &request, chunk->bytes, chunk->size, &output->held_problem);

    if (!result)
        file->handle = handle;
    return result;
}

static void free_file(struct output_file *file)
{
    free(file->stem);
    free(file);
}

/* One try a round for each file, and one for all new files: there may be thousands of those. */
static int try_chunk(struct output *output, const struct chunk *chunk)
{
    struct output_file *file = chunk->file;

    if (file->held_in == output->round || (!file->handle && output->new_files_wait))
        return -EAGAIN;
    int result = send_chunk(output, chunk);

    if (result == -EAGAIN) {
        output->retry_ns = now_ns() + RETRY_NS;
        output->new_files_wait |= !file->handle;
    }
    output->round_gained |= !result;
    return result;
}

/* One that fails is made up for by the next. */
static bool replace(struct output *output, const struct chunk *chunk)
{
    struct ledger *ledger = output->outbox->ledger;
    AUTO_MESSAGE struct dft_message request = {};

    dft_message_add(&request, "replace", "1");
    dft_message_addf(&request, "size", "%zu", chunk->size);
    if (chunk->last)
        withdraw_problem(output, &output->held_problem);
    else
        dft_message_add(&request, "patient", "1");
    if (ask(output, &request, chunk->bytes, chunk->size, &output->held_problem)) {
        INCREASE(ledger->unwritten, chunk->events);
    } else {
        STORE(ledger->trace_bytes, chunk->size);
        withdraw_problem(output, &output->held_problem);
    }
    return true;
}

/*
 * Later lines need the names in earlier ones, so no chunk is skipped: one that finds no room is
 * held, which returns false, and any other error ends the file.
 */
static bool deliver(struct output *output, const struct chunk *chunk)
{
    struct ledger *ledger = output->outbox->ledger;
    struct output_file *file = chunk->file;
    int result = file->failed ? -EIO : try_chunk(output, chunk);
    bool left_out = result == -EAGAIN && chunk->last && !file->held_in && !file->handle &&
                    output->held_bytes > HELD_CEILING;

    STORE(file->held_in, result == -EAGAIN ? output->round : 0);
    if (result == -EAGAIN && !left_out)
        return false;
    file->failed = result;
    INCREASE(ledger->failed_writes, file->failed);
    if (result)
        INCREASE(ledger->unwritten, chunk->events);
    else
        INCREASE(ledger->trace_bytes, chunk->size);
    if (left_out) {
        INCREASE(ledger->traces_left_out, 1);
        STORE(ledger->output_was_full, true);
    }
    if (chunk->last)
        free_file(file);
    return true;
}

static size_t size_of(const struct chunk *chunk)
{
    return sizeof(*chunk) + chunk->size;
}

static void hold(struct output *output, struct chunk *chunk)
{
    DL_APPEND(output->held, chunk);
    if (!chunk->was_held && INCREASE(output->held_bytes, size_of(chunk)) > HELD_LIMIT)
        STORE(output->outbox->ledger->output_was_full, true);
    chunk->was_held = true;
    output->due = output->spooled; /* moving closed files out makes room in a spool */
}

static void settle(struct output *output, struct chunk *chunk, bool delivered)
{
    LOCKED(&output->outbox->mutex);

    DL_DELETE(output->queue, chunk);
    if (!delivered) {
        hold(output, chunk);
        return;
    }
    INCREASE(output->queued_bytes, -size_of(chunk));
    if (chunk->was_held && !INCREASE(output->held_bytes, -size_of(chunk)))
        withdraw_problem(output, &output->held_problem);
    free(chunk->bytes);
    free(chunk);
}

/* At the end, rounds go on while they gain something. In the last, what finds no room is lost. */
static void begin_round(struct output *output, bool at_end)
{
    output->is_last_round = at_end && !output->round_gained;
    output->round++;
    output->retry_asked = output->round_gained = output->new_files_wait = false;
    DL_CONCAT(output->held, output->queue);
    output->queue = output->held;
    output->held = NULL;
}

/*
 * Waits for work: a chunk or, for NULL, a step of moving out of the spool. These take turns, so
 * that one process's long copy loses no other's events. False once there can be no more.
 */
static bool await_work(struct output *output, struct chunk **chunk)
{
    struct outbox *outbox = output->outbox;
    LOCKED(&outbox->mutex);

    if (!*chunk)
        output->turn_ticket = outbox->last_ticket;
    pthread_cond_broadcast(&outbox->progressed);
    for (;;) {
        bool drained = !output->queue && !output->references;
        uint64_t now = now_ns();

        if (drained)
            output->due = output->spooled;
        bool must_move = output->moved < output->due, at_end = drained && !must_move;

        if (output->held && (at_end || output->retry_asked || now >= output->retry_ns))
            begin_round(output, at_end);
        *chunk = output->queue && output->queue->bytes ? output->queue : NULL;
        if (*chunk && must_move && (*chunk)->ticket > output->turn_ticket)
            *chunk = NULL;
        if (*chunk || must_move || at_end)
            return *chunk || must_move;
        if (output->held)
            wait_at_most(&output->work, &outbox->mutex, output->retry_ns - now);
        else
            pthread_cond_wait(&output->work, &outbox->mutex);
    }
}

static void work_off(struct output *output)
{
    for (struct chunk *chunk = NULL; await_work(output, &chunk);) {
        if (chunk)
            settle(output, chunk, chunk->file ? deliver(output, chunk) : replace(output, chunk));
        else
            output->round_gained |= !order(output, "move");
    }
}

static void close_spool(struct output *output)
{
    if (output->stay_problem) {
        withdraw_problem(output, &output->stay_problem);
        order(output, "retry");
        work_off(output);
    }
    if (order(output, "finish") != -EPIPE)
        return;
    AUTO_FREE char *problem = format_string(
        "not every trace has been moved; fetch the rest from %s on this node", output->agent.spool);

    ledger_add_problem(output->outbox->ledger, problem);
}

static void leave_outbox(struct output *output)
{
    struct outbox *outbox = output->outbox;
    LOCKED(&outbox->mutex);

    while (output->watchers)
        pthread_cond_wait(&output->work, &outbox->mutex);
    LL_DELETE(outbox->outputs, output);
    pthread_cond_broadcast(&outbox->progressed);
}

static void *run_output(void *argument)
{
    struct output *output = argument;

    work_off(output);
    if (output->spools)
        close_spool(output);
    agent_end(&output->agent);
    leave_outbox(output);
    free(output);
    return NULL;
}

int output_open(struct outbox *outbox, struct agent *agent, bool compress, struct output **output)
{
    struct output *opened = NEW(struct output);
    LOCKED(&outbox->mutex);

    *opened = (struct output){
        .outbox = outbox,
        .agent = *agent,
        .round = 1,
        .references = 1,
        .compress = compress,
        .spools = agent->spool,
    };
    condition_init(&opened->work);
    int result = start_thread("dft-output", run_output, opened);

    if (result) {
        free(opened);
        return result;
    }
    *agent = NO_AGENT;
    LL_PREPEND(outbox->outputs, opened);
    *output = opened;
    return 0;
}

struct output *output_hold(struct output *output)
{
    LOCKED(&output->outbox->mutex);

    output->references++;
    return output;
}

void output_drop(struct output *output)
{
    if (!output)
        return;
    LOCKED(&output->outbox->mutex);

    if (--output->references == 0)
        pthread_cond_signal(&output->work);
}

bool output_compresses(const struct output *output)
{
    return output->compress;
}

bool output_is_backed_up(const struct output *output)
{
    return LOAD(output->queued_bytes) > QUEUE_LIMIT;
}

bool output_file_is_backed_up(const struct output *output, const struct output_file *file)
{
    return file && LOAD(file->held_in) && LOAD(output->held_bytes) > HELD_LIMIT;
}

struct output_file *output_file_new(const char *stem)
{
    struct output_file *file = NEW(struct output_file);

    file->stem = stem ? copy_string(stem) : NULL;
    return file;
}

/* The bytes for the disk. */
static char *pack(const struct output *output, struct lines lines, size_t *size)
{
    AUTO_FREE char *member = output->compress ? must(malloc(gzip_bound(lines.size))) : NULL;

    *size = member ? gzip_member(member, lines.text, lines.size) : lines.size;
    return memcpy(must(malloc(*size ?: 1)), member ?: lines.text, *size);
}

/* With the mutex. */
static struct chunk *append(struct output *output, struct output_file *file, uint64_t events,
                            bool last)
{
    struct chunk *chunk = NEW(struct chunk);

    *chunk = (struct chunk){
        .file = file, .ticket = ++output->outbox->last_ticket, .events = events, .last = last};
    DL_APPEND(output->queue, chunk);
    return chunk;
}

/* With the mutex. */
static void fill(struct output *output, struct chunk *chunk, char *bytes, size_t size)
{
    chunk->bytes = bytes;
    chunk->size = size;
    if (INCREASE(output->queued_bytes, size_of(chunk)) > QUEUE_LIMIT)
        STORE(output->outbox->ledger->output_fell_behind, true);
    pthread_cond_signal(&output->work);
}

static void enqueue(struct output *output, struct output_file *file, struct lines lines,
                    uint64_t events, bool last)
{
    size_t size;
    char *bytes = pack(output, lines, &size);
    LOCKED(&output->outbox->mutex);

    fill(output, append(output, file, events, last), bytes, size);
}

struct chunk *output_take_turn(struct output *output, struct output_file *file, uint64_t events)
{
    LOCKED(&output->outbox->mutex);

    file->queued = true;
    return append(output, file, events, false);
}

void output_write_in_turn(struct output *output, struct chunk *turn, struct lines lines)
{
    size_t size;
    char *bytes = pack(output, lines, &size);
    LOCKED(&output->outbox->mutex);

    fill(output, turn, bytes, size);
}

void output_write(struct output *output, struct output_file *file, struct lines lines,
                  uint64_t events, bool last)
{
    struct ledger *ledger = output->outbox->ledger;

    /* Even to say that all was lost takes memory, and there may be any number of processes. */
    if (last && !file->queued && LOAD(output->queued_bytes) > QUEUE_CEILING) {
        INCREASE(ledger->unwritten, events);
        INCREASE(ledger->traces_left_out, 1);
        free_file(file);
        return;
    }
    file->queued = true;
    enqueue(output, file, lines, events, last);
}

void output_replace(struct output *output, const char *text, size_t size, uint64_t events,
                    bool last)
{
    enqueue(output, NULL, (struct lines){.text = text, .size = size}, events, last);
}
