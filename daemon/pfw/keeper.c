#include "keeper.h"

#include "daemon/output/gzip.h"
#include "shorthand.h"

#include <sys/param.h>

#define NOTES_SIZE_MAX (64 << 10)
#define OUTPUT_SIZE (128 << 10) /* stands for its agent and its thread, and bounds their number */

struct segment {
    struct segment *prev, *next; /* in the keeper */
    struct segment *next_in_reel;
    struct reel *reel;
    uint64_t made_ns, latest_ns; /* the second is when its last event ended */
    size_t notes_size;           /* of its reel's notes, once it was made */
    unsigned references;
    size_t size, text_size;
    char bytes[];
};

struct reel {
    struct reel *prev, *next; /* once it has ended with a label */
    struct keeper *keeper;
    struct segment *first, *last;
    char *cwd;
    struct label label;
    size_t label_size;
    unsigned taken_by;
    bool has_ended, lacks_notes;
    char *notes;
    size_t notes_size, gone_notes_size;
};

struct held_output {
    uint64_t address;
    size_t reels;
    UT_hash_handle hh;
};

struct keeper *keeper_new(uint64_t keep_ns, uint64_t bytes)
{
    struct keeper *keeper = NEW(struct keeper);

    keeper->keep_ns = keep_ns;
    keeper->limit = keeper->asked_bytes = bytes;
    pthread_mutex_init(&keeper->mutex, NULL);
    return keeper;
}

static char *copy_or_null(const char *text)
{
    return text ? copy_string(text) : NULL;
}

static struct label copy_label(const struct label *label)
{
    struct label copy = *label;

    copy.subject.app = copy_string(label->subject.app);
    copy.subject.command = copy_string(label->subject.command);
    copy.subject.affinity = copy_or_null(label->subject.affinity);
    copy.subject.rank = copy_string(label->subject.rank);
    copy.subject.job_id = copy_string(label->subject.job_id);
    copy.output = output_hold(label->output);
    copy.cwd = copy_string(label->cwd);
    copy.app_metadata = json_deep_copy(label->app_metadata);
    copy.used = json_deep_copy(label->used);
    return copy;
}

static struct label label_of(const struct trace *trace, const struct trace_subject *subject,
                             uint64_t end_ns)
{
    return copy_label(&(struct label){
        .subject = *subject,
        .output = trace->output,
        .cwd = trace->reel->cwd,
        .app_metadata = trace->app_metadata,
        .used = trace->used,
        .end_ns = end_ns,
        .skipped_hooks = trace->skipped_hooks,
        .left_out = trace->left_out,
        .pid = trace->pid,
        .exact_name = trace->exact_name,
        .end_truncated = trace->end_truncated,
    });
}

static void free_label(struct label *label)
{
    free((char *)label->subject.app);
    free((char *)label->subject.command);
    free((char *)label->subject.affinity);
    free((char *)label->subject.rank);
    free((char *)label->subject.job_id);
    output_drop(label->output);
    free(label->cwd);
    json_decref(label->app_metadata);
    json_decref(label->used);
}

static void charge(struct keeper *keeper, uint64_t size)
{
    keeper->listed_size += size;
    INCREASE(keeper->size, size);
}

/* One is free, since the recording has one anyway. */
static void list_ended(struct keeper *keeper, struct reel *reel)
{
    struct held_output *held;

    DL_APPEND(keeper->ended, reel);
    TABLE_FIND(keeper->outputs, (uintptr_t)reel->label.output, held);
    if (!held) {
        charge(keeper, keeper->outputs ? OUTPUT_SIZE : 0);
        held = NEW(struct held_output);
        held->address = (uintptr_t)reel->label.output;
        TABLE_ADD(keeper->outputs, address, held);
    }
    held->reels++;
}

static void unlist_ended(struct keeper *keeper, struct reel *reel)
{
    struct held_output *held;

    DL_DELETE(keeper->ended, reel);
    TABLE_FIND(keeper->outputs, (uintptr_t)reel->label.output, held);
    if (!held || --held->reels)
        return;
    HASH_DEL(keeper->outputs, held);
    free(held);
    charge(keeper, keeper->outputs ? -OUTPUT_SIZE : 0);
}

static void free_reel(struct reel *reel)
{
    if (reel->label.output)
        unlist_ended(reel->keeper, reel);
    charge(reel->keeper, -reel->label_size);
    INCREASE(reel->keeper->size, -reel->notes_size);
    free_label(&reel->label);
    free(reel->notes);
    free(reel->cwd);
    free(reel);
}

static size_t size_of(const struct segment *segment)
{
    return sizeof(*segment) + segment->size;
}

static void drop_segment(struct keeper *keeper, struct segment *segment)
{
    if (!segment || INCREASE(segment->references, -1))
        return;
    INCREASE(keeper->size, -size_of(segment));
    free(segment);
}

/* The keeper's oldest is its reel's oldest too. */
static void drop_oldest(struct keeper *keeper)
{
    struct segment *segment = keeper->segments;
    struct reel *reel = segment->reel;

    DL_DELETE(keeper->segments, segment);
    keeper->listed_size -= size_of(segment);
    reel->first = segment->next_in_reel;
    reel->gone_notes_size = segment->notes_size;
    drop_segment(keeper, segment);
    if (!reel->first && reel->has_ended)
        free_reel(reel);
}

static void make_room(struct keeper *keeper)
{
    while (keeper->segments && keeper->listed_size > LOAD(keeper->limit)) {
        STORE(keeper->whole_since_ns, MAX(keeper->whole_since_ns, keeper->segments->latest_ns));
        drop_oldest(keeper);
    }
}

void keeper_expire(struct keeper *keeper)
{
    LOCKED(&keeper->mutex);
    uint64_t time_ns = now_ns(), age_ns = keeper->keep_ns + KEEPER_SLACK_NS;
    uint64_t before_ns = MIN(time_ns - MIN(time_ns, age_ns), LOAD(keeper->needed_ns) ?: UINT64_MAX);

    while (keeper->segments && keeper->segments->made_ns < before_ns)
        drop_oldest(keeper);
    make_room(keeper);
}

void keeper_empty(struct keeper *keeper)
{
    LOCKED(&keeper->mutex);

    while (keeper->segments)
        drop_oldest(keeper);
}

void keeper_free(struct keeper *keeper)
{
    if (keeper)
        keeper_empty(keeper);
    free(keeper);
}

struct reel *reel_new(struct keeper *keeper, const char *cwd)
{
    struct reel *reel = NEW(struct reel);

    reel->keeper = keeper;
    reel->cwd = copy_string(cwd);
    return reel;
}

static struct segment *new_segment(const struct trace *trace)
{
    const struct draft draft = draft_of(trace);
    AUTO_FREE char *memory = NULL;
    struct lines lines = draft_write_out(&draft, &memory);
    AUTO_FREE char *member = must(malloc(gzip_bound(lines.size)));
    size_t size = gzip_member(member, lines.text, lines.size);
    struct segment *segment = must(malloc(sizeof(*segment) + size));
    uint64_t time_ns = now_ns();

    *segment = (struct segment){
        .reel = trace->reel,
        .made_ns = time_ns,
        /* A sum does not tell when its last call ended, and a program may give any time. */
        .latest_ns = trace->style->interval_ns ? time_ns : MIN(trace->latest_ns, time_ns),
        .notes_size = trace->reel->notes_size,
        .references = 1,
        .size = size,
        .text_size = lines.size,
    };
    memcpy(segment->bytes, member, size);
    INCREASE(trace->reel->keeper->size, size_of(segment));
    return segment;
}

void reel_add_text(const struct trace *trace)
{
    struct segment *segment = new_segment(trace);
    struct reel *reel = trace->reel;
    struct keeper *keeper = reel->keeper;
    LOCKED(&keeper->mutex);

    *(reel->first ? &reel->last->next_in_reel : &reel->first) = segment;
    reel->last = segment;
    DL_APPEND(keeper->segments, segment);
    keeper->listed_size += size_of(segment);
    make_room(keeper);
}

void reel_add_note(struct reel *reel, const char *line, size_t size)
{
    if (reel->notes_size + size > NOTES_SIZE_MAX) {
        reel->lacks_notes = true;
        return;
    }
    reel->notes = must(realloc(reel->notes, reel->notes_size + size));
    memcpy(reel->notes + reel->notes_size, line, size);
    reel->notes_size += size;
    INCREASE(reel->keeper->size, size);
}

void reel_end(struct trace *trace, const struct trace_subject *subject, uint64_t end_ns)
{
    struct reel *reel = trace->reel;
    struct keeper *keeper = reel->keeper;
    LOCKED(&keeper->mutex);

    reel->has_ended = true;
    if (!reel->first) {
        free_reel(reel);
    } else if (subject) {
        reel->label = label_of(trace, subject, end_ns);
        reel->label_size = sizeof(*reel) + strlen(subject->command) + 2 * strlen(reel->cwd) +
                           strlen(subject->affinity ?: "") + trace->end_size + reel->notes_size;
        charge(keeper, reel->label_size);
        list_ended(keeper, reel);
        make_room(keeper);
    }
    trace->reel = NULL;
}

static void add_segment(struct excerpt *excerpt, struct segment *segment)
{
    if (!(excerpt->count & (excerpt->count - 1)))
        excerpt->segments = must(
            reallocarray(excerpt->segments, 2 * excerpt->count ?: 1, sizeof(struct segment *)));
    excerpt->segments[excerpt->count++] = segment;
}

/* Returns the size of the notes that came before them. */
static size_t add_segments(struct excerpt *excerpt, const struct reel *reel, uint64_t since_ns)
{
    size_t notes_size = reel->gone_notes_size;

    for (struct segment *segment = reel->first; segment; segment = segment->next_in_reel) {
        if (segment->made_ns < since_ns) {
            notes_size = segment->notes_size;
            continue;
        }
        INCREASE(segment->references, 1);
        add_segment(excerpt, segment);
    }
    return notes_size;
}

static struct excerpt *excerpt_of_reel(const struct reel *reel, struct label label,
                                       uint64_t since_ns)
{
    struct excerpt *excerpt = NEW(struct excerpt);

    excerpt->keeper = reel->keeper;
    excerpt->label = label;
    excerpt->label.end_truncated |= reel->lacks_notes;
    excerpt->notes = must(strndup(reel->notes ?: "", add_segments(excerpt, reel, since_ns)));
    excerpt->first_preview = excerpt->count;
    return excerpt;
}

struct excerpt *excerpt_of_trace(const struct trace *trace, const struct trace *preview,
                                 const struct trace_subject *subject, unsigned dump,
                                 uint64_t since_ns)
{
    struct segment *text = new_segment(trace), *preview_text = new_segment(preview);
    struct label label = label_of(trace, subject, now_ns());
    LOCKED(&trace->reel->keeper->mutex);
    struct excerpt *excerpt = excerpt_of_reel(trace->reel, label, since_ns);

    trace->reel->taken_by = dump;
    add_segment(excerpt, text);
    excerpt->first_preview = excerpt->count;
    add_segments(excerpt, preview->reel, 0);
    add_segment(excerpt, preview_text);
    return excerpt;
}

struct excerpt *keeper_excerpts_of_ended(struct keeper *keeper, unsigned dump, uint64_t since_ns)
{
    LOCKED(&keeper->mutex);
    struct excerpt *excerpts = NULL;

    for (const struct reel *reel = keeper->ended; reel; reel = reel->next) {
        if (reel->taken_by == dump || reel->last->made_ns < since_ns)
            continue;
        struct excerpt *excerpt = excerpt_of_reel(reel, copy_label(&reel->label), since_ns);

        DL_APPEND(excerpts, excerpt);
    }
    return excerpts;
}

char *excerpt_read(const struct excerpt *excerpt, size_t index, size_t *size)
{
    const struct segment *segment = excerpt->segments[index];
    char *text = must(malloc(segment->text_size + 1));

    *size = gunzip_member(text, segment->text_size, segment->bytes, segment->size);
    text[*size] = '\0';
    return text;
}

void excerpt_release(struct excerpt *excerpt, size_t index)
{
    drop_segment(excerpt->keeper, excerpt->segments[index]);
    excerpt->segments[index] = NULL;
}

void excerpt_free(struct excerpt *excerpt)
{
    for (size_t i = 0; i < excerpt->count; i++)
        excerpt_release(excerpt, i);
    free_label(&excerpt->label);
    free(excerpt->segments);
    free(excerpt->notes);
    free(excerpt);
}
