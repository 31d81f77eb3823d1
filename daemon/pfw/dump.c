/* Reads back only lines that this folder has made, whose strings hold no bare quote or newline. */
#include "dump.h"

#include "encoder.h"
#include "line.h"

#include <sys/param.h>

#define NAMES_MAX 200000 /* past it, they are written again */
#define LATE_END_NS (100 * NS_PER_MS)
#define LENGTH(literal) (sizeof(literal) - 1)
#define BEGINS(text, literal) (strncmp(text, literal, LENGTH(literal)) == 0)
#define FIND(line, literal) \
    ((const char *)memmem((line)->text, (line)->size, literal, LENGTH(literal)))

struct line {
    const char *text;
    size_t size; /* with its newline */
};

struct seen {
    uint64_t hash;
    unsigned ends; /* of an event in the preview, how many lines have told of its end */
    UT_hash_handle hh;
};

struct writer {
    struct dump *dump;
    struct trace *trace;
    uint64_t since, late; /* in the trace's unit */
    bool in_preview;
    struct seen *names, *in_flight;
    uint64_t unwritten;
};

struct span {
    const char *title;    /* from the comma after its duration */
    const char *args_end; /* at their brace */
    uint64_t ts, dur;
};

/* The digits that end before `*end`, which is moved to the first of them. */
static uint64_t number_before(const char **end)
{
    uint64_t number = 0;

    for (uint64_t weight = 1; (*end)[-1] >= '0' && (*end)[-1] <= '9'; weight *= 10)
        number += (*--*end - '0') * weight;
    return number;
}

static bool is_span(const struct line *line)
{
    return BEGINS(line->text, "{\"dur\":");
}

static struct span span_of(const struct line *line)
{
    const char *end = line->text + line->size - LENGTH("}\n");
    char *title;
    struct span span = {.dur = strtoull(line->text + LENGTH("{\"dur\":"), &title, 10)};

    span.title = title;
    number_before(&end);
    end -= LENGTH(",\"id\":");
    span.ts = number_before(&end);
    span.args_end = end - LENGTH("},\"ts\":");
    return span;
}

static void copy_line(struct writer *writer, const char *text, size_t size)
{
    memcpy(line_reserve(writer->trace, size), text, size);
    writer->trace->size += size;
}

/* Returns whether it is new there. */
static bool add_seen(struct seen **table, uint64_t hash)
{
    struct seen *seen;

    TABLE_FIND(*table, hash, seen);
    if (seen)
        return false;
    seen = NEW(struct seen);
    seen->hash = hash;
    TABLE_ADD(*table, hash, seen);
    return true;
}

static void take_metadata(struct writer *writer, const struct line *line)
{
    if (HASH_COUNT(writer->names) == NAMES_MAX)
        TABLE_FREE(writer->names);
    if (BEGINS(line->text, "{\"name\":\"CM\"") ||
        add_seen(&writer->names, hash_text(line->text, line->size)))
        copy_line(writer, line->text, line->size);
}

/* The same for an event in flight and once it has ended. Requests may look alike, and have 0. */
static uint64_t identity_of(const struct line *line, const struct span *span)
{
    const char *level = FIND(line, ",\"level\":");

    if (FIND(line, ",\"via\":") && !level)
        return 0;
    return hash_text(span->title, FIND(line, ",\"ph\":") - span->title) + span->ts +
           (level ? strtoull(level + LENGTH(",\"level\":"), NULL, 10) << 40 : 0);
}

static bool is_unfinished(const struct line *line)
{
    return FIND(line, ",\"unfinished\":1");
}

static void note_in_flight(struct writer *writer, const struct line *line)
{
    if (!is_span(line) || !is_unfinished(line))
        return;
    struct span span = span_of(line);
    uint64_t identity = identity_of(line, &span);

    if (identity)
        add_seen(&writer->in_flight, identity);
}

/* Whether this previews an event that has ended meanwhile, and is in the dump already. */
static bool is_overtaken(struct writer *writer, const struct line *line, const struct span *span)
{
    struct seen *seen;

    TABLE_FIND(writer->in_flight, identity_of(line, span), seen);
    if (!writer->in_preview || !is_unfinished(line)) {
        if (seen)
            seen->ends++;
        return false;
    }
    if (seen && seen->ends) {
        seen->ends--;
        return true;
    }
    writer->dump->unfinished++;
    return false;
}

/* The tracer's own, which is no event. A region may have that category, but has a level. */
static bool is_notice(const struct line *line, const struct span *span)
{
    const char *name_end = strchr(span->title + LENGTH(",\"name\":\""), '"');

    return BEGINS(name_end, "\",\"cat\":\"dftracer\"") && !FIND(line, ",\"level\":");
}

static void copy_span(struct writer *writer, const struct line *line, const struct span *span,
                      bool marks_cut)
{
    const char *name = span->title + LENGTH(",\"name\":\"");
    struct line_times times = {MAX(span->ts, writer->since),
                               MAX(span->ts + span->dur, writer->since)};
    char *out = mempcpy(line_begin(writer->trace, line->size, times), name, span->args_end - name);

    if (marks_cut && span->ts < writer->since && !FIND(line, ",\"clipped\":1"))
        out = PUT(out, ",\"clipped\":1");
    line_end(writer->trace, out, times);
}

/* One with a count is of its own time. Any other tells of the whole process. */
static void take_notice(struct writer *writer, const struct line *line, const struct span *span)
{
    const char *count = FIND(line, ",\"count\":");

    if (count && span->ts + span->dur < writer->since)
        return;
    if (count && BEGINS(span->title, ",\"name\":\"lost\""))
        writer->trace->lost += strtoull(count + LENGTH(",\"count\":"), NULL, 10);
    writer->trace->wanted |= !!count;
    copy_span(writer, line, span, false);
}

static void take_span(struct writer *writer, const struct line *line)
{
    struct span span = span_of(line);
    uint64_t end = span.ts + span.dur;

    if (is_notice(line, &span)) {
        take_notice(writer, line, &span);
        return;
    }
    /* A request that has no end has no length either, and may be of any age. */
    if (writer->in_preview && is_unfinished(line))
        end = MAX(end, writer->since);
    if (end < writer->since ||
        (writer->in_flight && end >= writer->late && is_overtaken(writer, line, &span)))
        return;
    writer->trace->wanted = true;
    if (writer->dump->was_cut) {
        writer->unwritten++;
        return;
    }
    writer->trace->events++;
    copy_span(writer, line, &span, true);
}

/* Keeps the share of an interval's totals that falls after the dump's start. */
static void take_part_of_interval(struct writer *writer, const struct line *line, uint64_t ts)
{
    json_auto_t *record = json_loadb(line->text, line->size, 0, NULL);
    json_t *args = json_object_get(record, "args"), *value;
    json_int_t whole_ns = json_integer_value(json_object_get(args, "interval_ns"));
    json_int_t part_ns = whole_ns - (writer->since - ts) * writer->dump->style->unit_ns;
    json_int_t awake_ns = 0;
    const char *key;

    if (part_ns <= 0)
        return;
    json_object_foreach (args, key, value) {
        if (json_is_integer(value) && !starts_with(key, "waker_"))
            json_integer_set(value, (__int128)json_integer_value(value) * part_ns / whole_ns);
        if (equals(key, "running_ns") || equals(key, "runnable_ns"))
            awake_ns += json_integer_value(value);
    }
    json_integer_set(json_object_get(args, "sleeping_ns"), MAX(0, part_ns - awake_ns));
    json_object_set_new(args, "clipped", json_integer(1));
    json_object_set_new(record, "ts", json_integer(writer->since));
    AUTO_FREE char *text = must(json_dumps(record, JSON_COMPACT));

    copy_line(writer, text, strlen(text));
    copy_line(writer, "\n", 1);
    writer->trace->wanted = true;
}

/* A wrapper's sum has a span of its own. */
static uint64_t length_of_sum(const struct line *line, const struct trace_style *style)
{
    const char *span = FIND(line, ",\"span\":");

    return MAX(span ? strtoull(span + LENGTH(",\"span\":"), NULL, 10) : 0,
               style->interval_ns ? (style->interval_ns - 1) / style->unit_ns : 0);
}

static void take_counter(struct writer *writer, const struct line *line)
{
    const struct trace_style *style = writer->dump->style;
    const char *end = line->text + line->size - LENGTH("}\n");
    const char *count = FIND(line, ",\"dft_cnt\":");
    uint64_t ts = number_before(&end);
    uint64_t calls = count ? strtoull(count + LENGTH(",\"dft_cnt\":"), NULL, 10) : 0;

    if (ts < writer->since && !count)
        take_part_of_interval(writer, line, ts);
    if (ts + (count ? length_of_sum(line, style) : 0) < writer->since)
        return;
    writer->trace->wanted = true;
    if (writer->dump->was_cut) {
        writer->unwritten += calls;
        return;
    }
    writer->trace->events += calls;
    copy_line(writer, line->text, line->size);
}

static void take_line(struct writer *writer, const struct line *line)
{
    if (is_span(line))
        take_span(writer, line);
    else if (line->text[line->size - LENGTH("}}\n")] != '}')
        take_counter(writer, line);
    else if (!writer->dump->was_cut)
        take_metadata(writer, line);
}

typedef void line_visitor(struct writer *writer, const struct line *line);

static void visit_text(struct writer *writer, const char *text, size_t size, line_visitor *visit)
{
    for (const char *at = text, *end; (end = memchr(at, '\n', text + size - at)); at = end + 1)
        visit(writer, &(struct line){at, end + 1 - at});
}

static void visit_lines(struct writer *writer, const struct excerpt *excerpt, size_t index,
                        line_visitor *visit)
{
    size_t size;
    AUTO_FREE char *text = excerpt_read(excerpt, index, &size);

    visit_text(writer, text, size, visit);
}

static char *describe(const struct dump *dump)
{
    const struct trace_style *style = dump->style;
    char *text = must(malloc(FIXED_ROOM + strlen(dump->cause) * ESCAPE_GROWTH));
    char *out = put_number_arg(text, "dump", dump->number);

    out =
        put_string_arg(put_string_arg(out, "dump_reason", dump->reason), "dump_cause", dump->cause);
    out = put_number_arg(out, "dump_since_ns", dump->since_ns + style->wall_offset_ns);
    out = put_number_arg(out, "dump_until_ns", dump->until_ns + style->wall_offset_ns);
    out = put_number_arg(out, "keep_last_ns", dump->keep_ns);
    if (dump->is_short)
        out = put_number_arg(out, "short_of_memory", 1);
    *put_number_arg(out, "recording_start_ns", dump->recording_start_ns + style->wall_offset_ns) =
        '\0';
    return text;
}

static void write_segments(struct writer *writer, struct excerpt *excerpt,
                           const struct trace_subject *subject)
{
    struct dump *dump = writer->dump;

    for (size_t i = excerpt->first_preview; i < excerpt->count; i++)
        visit_lines(writer, excerpt, i, note_in_flight);
    visit_text(writer, excerpt->notes, strlen(excerpt->notes), take_line);
    for (size_t i = 0; i < excerpt->count; i++) {
        writer->in_preview = i >= excerpt->first_preview;
        visit_lines(writer, excerpt, i, take_line);
        excerpt_release(excerpt, i);
        if (!writer->trace->wanted || !trace_is_full(writer->trace))
            continue;
        trace_flush(writer->trace, subject);
        dump->was_cut = dump->was_cut || !dump->await_room(dump->argument);
    }
    if (writer->unwritten)
        encode_notice(writer->trace, "lost", writer->trace->pid, subject->start_ns,
                      excerpt->label.end_ns, writer->unwritten);
    writer->trace->lost += writer->unwritten;
}

static void write_file(struct dump *dump, struct excerpt *excerpt, struct ledger *unheard)
{
    struct label *label = &excerpt->label;
    struct trace_subject subject = label->subject;
    AUTO_FREE char *description = describe(dump);
    AUTO_FREE char *suffix = dump->number > 1 ? format_string(".dump%u", dump->number) : NULL;
    struct trace *trace = trace_new(dump->style, unheard, output_hold(label->output),
                                    label->exact_name, label->pid, label->cwd);
    struct writer writer = {
        .dump = dump,
        .trace = trace,
        .since = trace_time(dump->style, dump->since_ns),
        .late = trace_time(dump->style, dump->surveyed_ns - LATE_END_NS),
    };

    subject.start_ns = MAX(subject.start_ns, dump->since_ns);
    subject.more_args = description;
    subject.suffix = suffix;
    trace->app_metadata = json_incref(label->app_metadata);
    trace->used = json_incref(label->used);
    trace->end_truncated = label->end_truncated;
    trace->skipped_hooks = label->skipped_hooks;
    trace->left_out = label->left_out;
    write_segments(&writer, excerpt, &subject);
    dump->files += trace->wanted;
    dump->events += trace->events;
    dump->lost += trace->lost;
    trace_close(trace, &subject, MAX(label->end_ns, subject.start_ns));
    TABLE_FREE(writer.names);
    TABLE_FREE(writer.in_flight);
}

void dump_write(struct dump *dump, struct excerpt *excerpt)
{
    struct ledger unheard; /* the recording's has counted these events already */

    ledger_init(&unheard);
    dump->was_cut = dump->was_cut || !dump->await_room(dump->argument);
    if (!dump->was_cut)
        write_file(dump, excerpt, &unheard);
    ledger_destroy(&unheard);
    excerpt_free(excerpt);
}
