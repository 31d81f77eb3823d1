#include "merge.h"

#include "frame_text.h"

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

const char *merge_stacks(const struct native_stack *native, const struct python *python,
                         const struct python_stack *frames, bool *is_cut)
{
    static struct text text;
    size_t done = 0, count = python ? frames->count : 0;

    text.start = text.bytes + STACK_TEXT_MAX;
    text.is_full = false;
    for (const struct native_frame *frame = native->frames; frame < native->frames + native->count;
         frame++) {
        const char *symbol = frame->point ? frame->point->symbol : NULL;
        enum python_role role =
            count ? python_role_of(python, frame->address, symbol) : PYTHON_UNRELATED;
        size_t before = done;

        while (done < count) {
            size_t end = end_of_group(frames, done);
            uint64_t marker = frames->frames[end - 1].stack_address;

            if (marker ? marker >= frame->high : role != PYTHON_EVALUATOR || done > before)
                break;
            add_python(&text, frames, done, end);
            done = end;
        }
        /* Beyond the Python frames that are known, native ones would seem to have called those. */
        if (done && done == count && frames->is_cut)
            break;
        if (role == PYTHON_UNRELATED || !done)
            add_native(&text, frame);
    }
    if (done < count)
        add_python(&text, frames, done, count);
    *is_cut = text.is_full || native->is_cut || (python && frames->is_cut);
    return text.start;
}
