#include "merge.h"

#include "demangle.h"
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

/* The interpreter's own source lines would only make many stacks of one. */
static void add_interpreter(struct text *text, const struct native_frame *frame)
{
    AUTO_FREE char *name =
        demangle(frame->point && frame->point->symbol ? frame->point->symbol : NO_SYMBOL);
    char line[FRAME_TEXT_MAX], *out = stpcpy(put_frame_part(line, name), " (");

    prepend(text, line, stpcpy(put_frame_part(out, module_name(frame->module)), ")") - line);
}

static void add_collector(struct text *text)
{
    static const char frame[] = "garbage collection (python)";

    prepend(text, frame, strlen(frame));
}

/* A merge goes through both stacks from the inside. */
struct merge {
    struct text *text;
    const struct native_stack *native;
    const struct python_stack *frames;
    size_t done; /* of the Python frames */
    bool lacks_collector;
    enum python_role roles[NATIVE_FRAMES_MAX];
};

static void add_python_up_to(struct merge *merge, size_t end)
{
    if (merge->lacks_collector)
        add_collector(merge->text);
    merge->lacks_collector = false;
    add_python(merge->text, merge->frames, merge->done, end);
    merge->done = end;
}

/* Those that this native frame runs. */
static void add_python_within(struct merge *merge, size_t index)
{
    for (size_t before = merge->done; merge->done < merge->frames->count;) {
        size_t end = end_of_group(merge->frames, merge->done);
        uint64_t marker = merge->frames->frames[end - 1].stack_address;

        if (marker ? marker >= merge->native->frames[index].high
                   : merge->roles[index] != PYTHON_EVALUATOR || merge->done > before)
            break;
        add_python_up_to(merge, end);
    }
}

/* Of several of the interpreter's functions in a row, the outermost says what they are for. */
static bool is_called_by_plumbing(const struct merge *merge, size_t index)
{
    while (++index < merge->native->count && merge->roles[index] == PYTHON_DISPATCH)
        ;
    return index < merge->native->count &&
           (merge->roles[index] == PYTHON_PLUMBING || merge->roles[index] == PYTHON_COLLECTOR ||
            merge->roles[index] == PYTHON_LANDMARK);
}

static void add_by_role(struct merge *merge, size_t index)
{
    const struct native_frame *frame = &merge->native->frames[index];
    size_t count = merge->frames->count;
    enum python_role role = merge->roles[index];

    if (role == PYTHON_UNRELATED || (role == PYTHON_LIBC && (!count || merge->done < count)))
        add_native(merge->text, frame);
    else if (role == PYTHON_COLLECTOR)
        add_collector(merge->text);
    else if (!count || role == PYTHON_LANDMARK ||
             (role == PYTHON_PLUMBING && !merge->done && !is_called_by_plumbing(merge, index)))
        add_interpreter(merge->text, frame);
}

static void add_both(struct text *text, const struct native_stack *native,
                     const struct python *python, const struct python_stack *frames)
{
    struct merge merge = {text, native, frames, 0, frames->is_collecting, {}};
    bool has_collector = false;

    for (size_t index = native->count; index--;) {
        const struct native_frame *frame = &native->frames[index];
        enum python_role role = frame->module
                                    ? python_role_of(python, frame->module, frame->address,
                                                     frame->point ? frame->point->symbol : NULL)
                                    : PYTHON_UNRELATED;

        merge.roles[index] = role == PYTHON_COLLECTOR && has_collector ? PYTHON_PLUMBING : role;
        has_collector |= role == PYTHON_COLLECTOR;
    }
    merge.lacks_collector &= !has_collector;
    for (size_t index = 0; index < native->count; index++) {
        add_python_within(&merge, index);
        /* Beyond the Python frames that are known, native ones would seem to have called those. */
        if (merge.done && merge.done == frames->count && frames->is_cut)
            break;
        add_by_role(&merge, index);
    }
    if (frames->count)
        add_python_up_to(&merge, frames->count);
}

const char *merge_stacks(const struct native_stack *native, const struct python *python,
                         const struct python_stack *frames, bool *is_cut)
{
    static struct text text;

    text.start = text.bytes + STACK_TEXT_MAX;
    text.is_full = false;
    if (python)
        add_both(&text, native, python, frames);
    else
        for (size_t index = 0; index < native->count; index++)
            add_native(&text, &native->frames[index]);
    *is_cut = text.is_full || native->is_cut || (python && frames->is_cut);
    return text.start;
}
