#include "merge.h"

#include "frame_text.h"

#define COLLECTOR_FRAME "garbage collection (python)"

/* Filled from its end, since frames come from the innermost out. */
struct text {
    char *start;
    bool is_full;
    char bytes[STACK_TEXT_MAX + 1];
};

static void prepend(struct text *text, const char *frames, size_t length)
{
    bool is_first = !*text->start;

    text->is_full |= length + !is_first > (size_t)(text->start - text->bytes);
    if (text->is_full)
        return;
    if (!is_first)
        *--text->start = ';';
    text->start = memcpy(text->start - length, frames, length);
}

static void add_native(struct text *text, const struct native_frame *frame)
{
    static char named[STACK_TEXT_MAX + FRAME_TEXT_MAX];
    char unknown[FRAME_TEXT_MAX], *out = named;
    const char *rest = unknown;

    if (frame->point)
        rest = module_describe(frame->module, frame->point);
    else
        put_native_frame(unknown, NO_SYMBOL, NULL, 0);
    while (*rest && out < named + STACK_TEXT_MAX) {
        size_t length = strchrnul(rest, LIBRARY_MARK) - rest;

        out = mempcpy(out, rest, length);
        rest += length;
        if (*rest && rest++)
            out = put_frame_part(out, module_name(frame->module));
    }
    prepend(text, named, out - named);
}

static void add_python(struct text *text, const struct python_stack *frames, size_t from, size_t to)
{
    char line[FRAME_TEXT_MAX];

    for (const struct python_frame *frame = frames->frames + from; frame < frames->frames + to;
         frame++)
        prepend(text, line,
                put_python_frame(line, frame->function, frame->file, frame->line) - line);
}

/* Past the frames that one call of the evaluator runs. */
static size_t end_of_group(const struct python_stack *frames, size_t from)
{
    while (from < frames->count && !frames->frames[from++].is_entry)
        ;
    return from;
}

static enum python_role role_of(const struct python *python, const struct native_frame *frame)
{
    return frame->module ? python_role_of(python, frame->module, frame->address,
                                          frame->point ? frame->point->symbol : NULL)
                         : PYTHON_UNRELATED;
}

/* The native frame that the collector's mark goes outside of, or NULL. */
static const struct native_frame *find_collector(const struct native_stack *native,
                                                 const struct python *python)
{
    for (size_t index = native->count; index--;)
        if (role_of(python, &native->frames[index]) == PYTHON_COLLECTOR)
            return &native->frames[index];
    return NULL;
}

static bool is_shown(enum python_role role, size_t done, size_t count)
{
    if (role == PYTHON_LIBC)
        return done < count;
    return role == PYTHON_UNRELATED ||
           (!done && role != PYTHON_DISPATCH && role != PYTHON_EVALUATOR);
}

/* Python frames, from the innermost, that are yet to be added. */
struct pending {
    const struct python_stack *frames;
    size_t done;
    bool lacks_collector; /* no symbol shows it */
};

static void add_pending(struct text *text, struct pending *pending, size_t end)
{
    if (pending->lacks_collector)
        prepend(text, COLLECTOR_FRAME, strlen(COLLECTOR_FRAME));
    pending->lacks_collector = false;
    add_python(text, pending->frames, pending->done, end);
    pending->done = end;
}

static void add_both(struct text *text, const struct native_stack *native,
                     const struct python *python, const struct python_stack *frames)
{
    const struct native_frame *collector = find_collector(native, python);
    struct pending pending = {frames, 0, frames->is_collecting && !collector};

    for (const struct native_frame *frame = native->frames; frame < native->frames + native->count;
         frame++) {
        enum python_role role = role_of(python, frame);

        for (size_t before = pending.done; pending.done < frames->count;) {
            size_t end = end_of_group(frames, pending.done);
            uint64_t marker = frames->frames[end - 1].stack_address;

            if (marker ? marker >= frame->high : role != PYTHON_EVALUATOR || pending.done > before)
                break;
            add_pending(text, &pending, end);
        }
        /* Beyond the Python frames that are known, native ones would seem to have called those. */
        if (pending.done == frames->count && frames->is_cut)
            break;
        if (is_shown(role, pending.done, frames->count))
            add_native(text, frame);
        if (frame == collector)
            prepend(text, COLLECTOR_FRAME, strlen(COLLECTOR_FRAME));
    }
    add_pending(text, &pending, frames->count);
}

const char *merge_stacks(const struct native_stack *native, const struct python *python,
                         const struct python_stack *frames, bool *is_cut)
{
    static struct text text;

    text.start = text.bytes + STACK_TEXT_MAX;
    text.is_full = false;
    if (python && frames->count)
        add_both(&text, native, python, frames);
    else
        for (size_t index = 0; index < native->count; index++)
            add_native(&text, &native->frames[index]);
    *is_cut = text.is_full || native->is_cut || (python && frames->is_cut);
    return text.start;
}
