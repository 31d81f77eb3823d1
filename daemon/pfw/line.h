/*
 * The parts of a line, for this folder alone. An event is: line_begin, the name and cat at the
 * cursor, line_begin_args, more args, line_end. `room` is for text whose length varies.
 */
#pragma once

#include "trace_state.h"

#define FIXED_ROOM 1024

static inline char *line_reserve(struct trace *trace, size_t room)
{
    size_t needed = trace->size + room + FIXED_ROOM;

    if (!trace->size)
        trace->oldest_ns = now_ns();
    if (needed > trace->capacity) {
        trace->capacity = needed + needed / 2;
        trace->text = must(realloc(trace->text, trace->capacity));
    }
    return trace->text + trace->size;
}

/* In the trace's unit. */
struct line_times {
    uint64_t start, end;
};

/* Both ends are rounded, not the duration, so that what was nested stays nested. */
static inline struct line_times line_times_of(struct trace *trace, uint64_t start_ns,
                                              uint64_t end_ns)
{
    trace->latest_ns = end_ns > trace->latest_ns ? end_ns : trace->latest_ns;
    return (struct line_times){trace_time(trace->style, start_ns),
                               trace_time(trace->style, end_ns)};
}

/*
 * The numbers that change with every event lie at a line's two ends, so that the rest repeats in
 * one piece. Other orders of them took more bytes.
 */
static inline char *line_put_duration(char *out, struct line_times times)
{
    return put_unsigned(PUT(out, "{\"dur\":"),
                        times.end > times.start ? times.end - times.start : 0);
}

static inline char *line_put_ending(char *out, struct last_ending *last, uint64_t start,
                                    uint64_t id)
{
    out = put_slow_number(PUT(out, "},\"ts\":"), &last->ts, start);
    return PUT(put_slow_number(PUT(out, ",\"id\":"), &last->id, id), "}\n");
}

static inline char *line_begin(struct trace *trace, size_t room, struct line_times times)
{
    return PUT(line_put_duration(line_reserve(trace, room), times), ",\"name\":\"");
}

/* Whole arrays are copied, and the excess overwritten: fixed sizes need no call. */
static inline char *stamp_put_host(const struct stamp *stamp, char *out)
{
    return (char *)memcpy(out, stamp->host_text, sizeof(stamp->host_text)) + stamp->host_length;
}

static inline char *stamp_put_pid(const struct stamp *stamp, char *out)
{
    return (char *)memcpy(out, stamp->pid_text, sizeof(stamp->pid_text)) + stamp->pid_length;
}

static inline char *line_put_host(const struct trace *trace, char *out)
{
    return stamp_put_host(&trace->stamp, out);
}

static inline char *line_put_ids(struct trace *trace, char *out, uint32_t tid)
{
    return put_slow_number(stamp_put_pid(&trace->stamp, out), &trace->last_tid,
                           trace->style->tids ? tid : 0);
}

static inline char *line_begin_args(struct trace *trace, char *out, uint32_t tid)
{
    return line_put_host(trace, PUT(line_put_ids(trace, out, tid), ",\"ph\":\"X\""));
}

static inline void line_end_with_id(struct trace *trace, char *out, struct line_times times,
                                    uint64_t id)
{
    trace->size = line_put_ending(out, &trace->last_ending, times.start, id) - trace->text;
}

static inline void line_end(struct trace *trace, char *out, struct line_times times)
{
    line_end_with_id(trace, out, times, trace->next_id++);
}

static inline char *line_begin_counter(struct trace *trace, size_t room, const char *name,
                                       const char *category, uint32_t tid)
{
    char *out = stpcpy(PUT(line_reserve(trace, room), "{\"name\":\""), name);

    out = stpcpy(PUT(out, "\",\"cat\":\""), category);
    return line_put_host(trace, PUT(line_put_ids(trace, out, tid), ",\"ph\":\"C\""));
}

static inline void line_end_counter(struct trace *trace, char *out, uint64_t start_ns)
{
    trace->latest_ns = start_ns > trace->latest_ns ? start_ns : trace->latest_ns;
    out = put_unsigned(PUT(out, "},\"ts\":"), trace_time(trace->style, start_ns));
    trace->size = PUT(out, "}\n") - trace->text;
}
