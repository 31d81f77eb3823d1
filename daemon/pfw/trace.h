/* One trace file in the making: its lines, its names and its counts. Owned by one shard. */
#pragma once

#include "trace_state.h"

/* Takes over a reference to the output. */
struct trace *trace_new(const struct trace_style *style, struct ledger *ledger,
                        struct output *output, bool exact_name, uint32_t pid, const char *cwd);

/* Counts events. Returns the totals to add them to at once. `file` may be NULL. */
struct activity *trace_count(struct trace *trace, struct named_file *file, uint64_t events);

/* Only speeds up the trace_name_file that is likely to follow. `trace` may be NULL. */
void trace_expect_name(const struct trace *trace, const char *path);
/* Writes the FH record at first sight. The result lasts until trace_forget_names. */
struct named_file *trace_name_file(struct trace *trace, const char *path, size_t length);
void trace_name_mount(struct trace *trace, struct named_file *file, const char *mount,
                      size_t length, const char *fstype);
/* `members` is JSON, without its braces. */
void trace_write_layout(struct trace *trace, uint64_t file_hash, const char *members);
uint64_t trace_name_string(struct trace *trace, const char *text);
/* Writes the SH record at first sight. */
uint64_t trace_name_stack(struct trace *trace, const char *text);
void trace_write_rank(struct trace *trace, const char *rank);
void trace_write_metadata(struct trace *trace, const char *key, const char *value, bool truncated);

/* While it is, events are counted as lost instead of written, and no name is written. */
bool trace_is_backed_up(const struct trace *trace);
bool trace_is_full(const struct trace *trace);
/* After a flush, forgets the names if they are many or it has a reel. Each is then written anew. */
bool trace_forget_names(struct trace *trace);

/* `subject` is needed until the trace has a file. */
void trace_flush(struct trace *trace, const struct trace_subject *subject);
void trace_close(struct trace *trace, const struct trace_subject *subject, uint64_t end_ns);
