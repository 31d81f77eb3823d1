#include "shorthand.h"

#define LINE_ROOM 640 /* with 20 digits to each number, and for what the copies scribble on */

bool call_form_begin(struct call_form *form, const char *name, const char *syscall)
{
    struct phrase *title = &form->title, *key = &form->ret_key;

    form->name = name;
    form->syscall = syscall;
    title->length =
        snprintf(title->text, sizeof(title->text), ",\"name\":\"%s\",\"cat\":\"POSIX", name);
    key->length = snprintf(key->text, sizeof(key->text),
                           syscall ? ",\"syscall\":\"%s\",\"ret\":" : ",\"ret\":", syscall);
    return title->length < sizeof(title->text) && key->length < sizeof(key->text);
}

bool call_form_add(struct call_form *form, const char *key, size_t length)
{
    if (form->value_count == FORM_VALUES || length > sizeof(form->keys[0].text))
        return false;
    memcpy(form->keys[form->value_count].text, key, length);
    form->keys[form->value_count++].length = length;
    return true;
}

#define PUT_WHOLE(out, phrase) ((char *)memcpy(out, &(phrase), sizeof(phrase)) + (phrase).length)

struct pen {
    struct trace_style style;
    struct stamp stamp;
    struct slow_number tid;
    struct last_ending ending;
    struct {
        const struct call_gist *gist;
        bool leads_to_offset;
        const char *text;
        size_t size;
    } last;
};

static inline char *put_value(char *out, const struct call_gist *gist, int index)
{
    return put_signed(PUT_WHOLE(out, gist->form->keys[index]), gist->values[index]);
}

/*
 * What stays the same from file to file comes before the file, so that it repeats in one piece.
 * That saves a tenth of the bytes for small files. An offset that keeps changing stays by the
 * times.
 */
static inline char *put_args(char *out, const struct call_gist *gist, bool leads_to_offset)
{
    const struct call_form *form = gist->form;
    int own_count = form->value_count - form->is_transfer;

    out = PUT_WHOLE(out, form->ret_key);
    if (gist->ret < 0 && gist->ret >= -ERRNO_MAX)
        out = put_unsigned(PUT(out, "-1,\"errno\":"), -gist->ret);
    else
        out = put_signed(out, gist->ret);
    for (int i = 0; i < own_count; i++)
        out = put_value(out, gist, i);
    if (gist->traits & EVENT_HAS_STORAGE_BYTES)
        out = put_unsigned(PUT(out, ",\"storage_bytes\":"), gist->storage_bytes);
    else if (gist->traits & EVENT_HAS_WAITED)
        out = put_unsigned(PUT(out, ",\"waited\":"), gist->storage_bytes);
    if (form->is_transfer)
        out = put_value(out, gist, own_count);
    if (form->is_transfer && !leads_to_offset)
        out = PUT(out, ",\"offset\":0");
    out = PUT(mempcpy(PUT(out, ",\"fhash\":\""), gist->file, HASH_DIGITS), "\"");
    return leads_to_offset ? PUT(out, ",\"offset\":") : out;
}

static inline bool are_alike(const struct call_gist *a, const struct call_gist *b)
{
    return a && a->form == b->form && a->tid == b->tid && memcmp(a, b, sizeof(*a)) == 0;
}

static inline char *put_gist(char *out, struct pen *pen, const struct call_gist *gist,
                             bool leads_to_offset)
{
    const char *text = out;

    if (are_alike(pen->last.gist, gist) && leads_to_offset == pen->last.leads_to_offset)
        return mempcpy(out, pen->last.text, pen->last.size);
    out = stamp_put_pid(&pen->stamp, PUT_WHOLE(out, gist->form->title));
    out = PUT(put_slow_number(out, &pen->tid, gist->tid), ",\"ph\":\"X\"");
    out = put_args(stamp_put_host(&pen->stamp, out), gist, leads_to_offset);
    pen->last = (__typeof__(pen->last)){gist, leads_to_offset, text, out - text};
    return out;
}

static inline char *put_call(char *out, struct pen *pen, const struct shorthand *call)
{
    struct line_times times = {trace_time(&pen->style, call->start_ns),
                               trace_time(&pen->style, call->end_ns)};
    const struct call_gist *gist = &call->gist;
    bool has_offset_last = gist->form->is_positional || call->offset;

    out = put_gist(line_put_duration(out, times), pen, gist, has_offset_last);
    if (has_offset_last)
        out = put_signed(out, call->offset);
    return line_put_ending(out, &pen->ending, times.start, call->id);
}

__attribute__((flatten)) struct lines draft_write_out(const struct draft *draft, char **memory)
{
    const char *text = draft->text;
    size_t calls = draft->shorthand_count, done = 0, at = draft->first_shorthand_at;
    size_t others_size = draft->size - calls * sizeof(struct shorthand);

    if (!calls)
        return (struct lines){.text = text ?: "", .size = draft->size};
    char *out = *memory = must(malloc(others_size + calls * LINE_ROOM));
    struct pen pen = {.style = *draft->style, .stamp = draft->stamp};

    for (size_t left = calls; left--;) {
        const struct shorthand *call = (const struct shorthand *)(text + at);

        if (at > done)
            out = mempcpy(out, text + done, at - done);
        out = put_call(out, &pen, call);
        done = at + sizeof(*call);
        at += left ? call->to_next : 0;
    }
    out = mempcpy(out, text + done, draft->size - done);
    return (struct lines){*memory, out - *memory};
}
