/*
 * What a flight recorder holds in place of files. Each trace has a reel of compressed segments, and
 * each segment has the names that it uses, so the oldest can go. Any thread may use a keeper.
 */
#pragma once

#include "trace_state.h"

#define KEEPER_SLACK_NS (2 * NS_PER_SECOND) /* it holds this much more than was asked for */

struct keeper {
    uint64_t keep_ns, asked_bytes;
    /* Atomic. */
    uint64_t limit;          /* past this size, the oldest segments go before their time */
    uint64_t size;           /* also of those that only a dump still holds */
    uint64_t whole_since_ns; /* memory has cost no event that ended after this */
    uint64_t needed_ns;      /* if not 0, a dump is being gathered, and wants all from then on */

    pthread_mutex_t mutex;
    uint64_t listed_size;
    struct segment *segments; /* the oldest first */
    struct reel *ended;
    struct held_output *outputs; /* of those */
};

/* What one file of a dump is made from. */
struct excerpt {
    struct excerpt *prev, *next;
    struct keeper *keeper;
    struct label {
        struct trace_subject subject;
        struct output *output;
        char *cwd;
        json_t *app_metadata, *used;
        uint64_t end_ns, skipped_hooks, left_out;
        uint32_t pid;
        bool exact_name, end_truncated;
    } label;
    char *notes; /* the lasting lines of segments that are not among these */
    struct segment **segments;
    size_t count, first_preview;
};

struct keeper *keeper_new(uint64_t keep_ns, uint64_t bytes);
/* Lets go of all that it holds, and so of the outputs. No trace has a reel in it any more. */
void keeper_empty(struct keeper *keeper);
void keeper_free(struct keeper *keeper);
void keeper_expire(struct keeper *keeper);

/* For a trace's own shard. */

struct reel *reel_new(struct keeper *keeper, const char *cwd);
/* Keeps the trace's text as a segment. */
void reel_add_text(const struct trace *trace);
/* A line that outlasts its segment, as far as there is room. */
void reel_add_note(struct reel *reel, const char *line, size_t size);
/* With a subject, dumps go on having it until its last segment goes. */
void reel_end(struct trace *trace, const struct trace_subject *subject, uint64_t end_ns);

/*
 * All that a trace holds from `since_ns` on, and then its preview. `dump` is the dump's number,
 * by which keeper_excerpts_of_ended later knows to leave it out.
 */
struct excerpt *excerpt_of_trace(const struct trace *trace, const struct trace *preview,
                                 const struct trace_subject *subject, unsigned dump,
                                 uint64_t since_ns);
struct excerpt *keeper_excerpts_of_ended(struct keeper *keeper, unsigned dump, uint64_t since_ns);

/* The whole lines of one segment, with a NUL after them, for the caller to free. */
char *excerpt_read(const struct excerpt *excerpt, size_t index, size_t *size);
void excerpt_release(struct excerpt *excerpt, size_t index);
void excerpt_free(struct excerpt *excerpt);
