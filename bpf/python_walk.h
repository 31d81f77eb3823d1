/*
 * Walks a CPython thread's frames, in steps that suit the verifier. The kernel does so at a
 * snapshot, and the unwinder for a live thread. Each defines read_job, and loops over the steps.
 */
#pragma once

#include "python.h"

#ifndef __bpf__
#include <stdbool.h>
#endif

#define WALK_INLINE static inline __attribute__((always_inline, unused))

#define PYTHON_SEARCH_STEPS 1024
#define PYTHON_FRAME_STEPS (2 * PYTHON_WALK_MAX) /* each frame may have an entry frame */

/* The same in every version. */
#define THREAD_NEXT 8
#define THREAD_INTERPRETER 16
#define OWNED_BY_GENERATOR 1
#define OWNED_BY_EVALUATOR 3
#define STRING_IS_COMPACT 8 /* after the three bits of its kind */
#define STRING_IS_ASCII 16
#define GENERATIONS 3
#define GENERATION_SIZE 24
#define BEING_COLLECTED 2

#define BLOCK_WORDS 32
#define TAIL_WORDS 8
#define PTHREAD_SIZE_MAX 4096

enum python_step { PYTHON_GO_ON, PYTHON_STOP };

struct job_text {
    __u64 address;
    __u64 size;
    __u64 width; /* 0 if the object was not in memory */
};

struct job_code {
    /* The high half is of the object's own fields. The low half is of its texts, or 0. */
    __u64 fingerprint;
    __u64 contents;
    __u64 bytecode_size, first_traceable, copies;
    __s64 first_line;
    struct job_text texts[CODE_TEXTS];
};

struct python_walk {
    __u64 source; /* for read_job */
    struct python_layout layout;
    struct python_hints hints;
    __u64 thread_pointer;
    __u64 interpreter, state, call, frame; /* where the walk is */
    __u64 pthread_size; /* from a thread's id up to its pointer, which is 0 on x86-64 */
    __u64 word;
    __u64 block[BLOCK_WORDS], frame_block[BLOCK_WORDS];
    struct job_code code;
    struct python_part part;
};

WALK_INLINE bool read_job(struct python_walk *walk, void *to, __u64 size, __u64 address);

/* A number that the verifier knows to be within the mask. */
WALK_INLINE __u64 masked(__u64 number, const __u64 mask)
{
    asm volatile("" : "+r"(number));
    return number & mask;
}

/* 0 if it cannot be read. */
WALK_INLINE __u64 job_word(struct python_walk *walk, __u64 address)
{
    return read_job(walk, &walk->word, sizeof(walk->word), address) ? walk->word : 0;
}

WALK_INLINE bool read_block(struct python_walk *walk, __u64 *block, __u64 size, __u64 address)
{
    return read_job(walk, block, masked(size, BLOCK_WORDS * 8 - 1), address);
}

/* A narrower field is in the low bits. */
WALK_INLINE __u64 field_of(const __u64 *block, __u64 offset)
{
    return block[masked(offset / 8, BLOCK_WORDS - 1)] >> offset % 8 * 8;
}

WALK_INLINE __u64 mixed(__u64 hash, __u64 word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15ull;
    return hash ^ hash >> 29;
}

WALK_INLINE enum python_step cut_walk(struct python_walk *walk)
{
    walk->part.findings |= PYTHON_CUT;
    return PYTHON_STOP;
}

/* From an object's address to its characters. False if it is of another type. */
WALK_INLINE bool locate_text(struct python_walk *walk, struct job_text *text, bool is_string)
{
    const struct python_layout *layout = &walk->layout;
    __u64 header = layout->object_type + 24; /* with the length and the hash */

    text->width = 0;
    if (!read_block(walk, walk->block, header + (is_string ? 8 : 0), text->address))
        return true;
    __u64 type = field_of(walk->block, layout->object_type);
    __u64 state = field_of(walk->block, header) >> (layout->string_kind_bit & 31);
    bool is_compact = state & STRING_IS_COMPACT, is_ascii = state & STRING_IS_ASCII;

    text->width = is_string ? state & 7 : 1;
    text->size = field_of(walk->block, layout->object_type + 8) * text->width;
    if (!is_string) {
        text->address += header;
        return type == layout->bytes_type;
    }
    if (text->width != 1 && text->width != 2 && text->width != 4)
        return false;
    if (!is_compact) { /* an instance of a subclass */
        text->address = job_word(walk, text->address + layout->wide_data);
        return true;
    }
    text->address += is_ascii ? layout->ascii_data : layout->wide_data;
    return type == layout->string_type;
}

/*
 * Code that is compiled, run and freed in a loop comes back at the same addresses with other
 * names, so the fingerprint must cover the texts themselves. Their ends differ most.
 */
WALK_INLINE bool read_text(struct python_walk *walk, __u64 which)
{
    struct job_text *text = &walk->code.texts[which == CODE_NAME   ? CODE_NAME
                                              : which == CODE_FILE ? CODE_FILE
                                                                   : CODE_LINES];

    if (!locate_text(walk, text, which != CODE_LINES))
        return false;
    __u64 size = text->size < TAIL_WORDS * 8 ? text->size : TAIL_WORDS * 8;
    __u64 hash = walk->code.contents;

    __builtin_memset(walk->block, 0, TAIL_WORDS * 8);
    walk->code.contents = 0;
    if (!hash || !text->width ||
        !read_block(walk, walk->block, size, text->address + text->size - size))
        return true;
    for (int word = 0; word < TAIL_WORDS; word++)
        hash = mixed(hash, walk->block[word]);
    walk->code.contents = mixed(hash, text->size) | 1;
    return true;
}

/* The kernel makes a function of this, to spare its verifier. */
#ifndef READ_TEXT
#define READ_TEXT read_text
#endif

/* Fills walk->code. False if there is no code object at that address. */
WALK_INLINE bool read_code(struct python_walk *walk, __u64 address)
{
    const struct python_layout *layout = &walk->layout;
    struct job_code *code = &walk->code;

    if (!read_block(walk, walk->block, layout->code_size, address) ||
        field_of(walk->block, layout->object_type) != layout->code_type)
        return false;
    code->first_line = (__s32)field_of(walk->block, layout->code_first_line);
    code->bytecode_size = field_of(walk->block, layout->object_type + 8) * 2;
    code->first_traceable = (__u32)field_of(walk->block, layout->code_first_traceable) * 2ull;
    code->copies = field_of(walk->block, layout->code_copies);
    code->texts[CODE_NAME].address = field_of(walk->block, layout->code_name);
    code->texts[CODE_FILE].address = field_of(walk->block, layout->code_file);
    code->texts[CODE_LINES].address = field_of(walk->block, layout->code_lines);
    code->fingerprint = mixed(mixed(0, address), code->first_line);
    for (int which = 0; which < CODE_TEXTS; which++)
        code->fingerprint = mixed(code->fingerprint, code->texts[which].address);
    code->contents = 1;
    if (!READ_TEXT(walk, CODE_NAME) || !READ_TEXT(walk, CODE_FILE) || !READ_TEXT(walk, CODE_LINES))
        return false;
    code->fingerprint = code->fingerprint << 32 | (__u32)code->contents;
    return true;
}

/* Whether walk->state is this thread's, and has frames. It leaves the state in walk->block. */
WALK_INLINE bool try_state(struct python_walk *walk)
{
    const struct python_layout *layout = &walk->layout;

    if (!read_block(walk, walk->block, layout->thread_id + 8, walk->state)) {
        walk->block[THREAD_INTERPRETER / 8] = 0;
        return false;
    }
    __u64 distance = walk->thread_pointer - field_of(walk->block, layout->thread_id);

    if (walk->block[THREAD_INTERPRETER / 8] != walk->interpreter || distance >= PTHREAD_SIZE_MAX)
        return false;
    walk->pthread_size = distance;
    walk->call = layout->thread_call ? field_of(walk->block, layout->thread_call) : 0;
    walk->frame = layout->thread_frame ? field_of(walk->block, layout->thread_frame)
                                       : job_word(walk, walk->call + layout->call_frame);
    /* A state that was freed, or made for a thread that has yet to start, can have our id too. */
    return walk->frame != 0;
}

/* The caller has set the source, layout, hints and thread pointer. Does the search follow? */
WALK_INLINE enum python_step begin_walk(struct python_walk *walk)
{
    const struct python_layout *layout = &walk->layout;

    __builtin_memset(&walk->part, 0, __builtin_offsetof(struct python_part, frames));
    walk->frame = walk->pthread_size = 0;
    walk->interpreter = job_word(walk, layout->runtime + layout->runtime_interpreters);
    walk->state = walk->hints.state;
    if (!walk->interpreter || (walk->state && try_state(walk)))
        return PYTHON_STOP;
    walk->state = job_word(walk, walk->interpreter + layout->interpreter_threads);
    return PYTHON_GO_ON;
}

/* Not by the interpreter's thread-local variable, which is cleared while the GIL is released. */
WALK_INLINE enum python_step search_step(struct python_walk *walk)
{
    const struct python_layout *layout = &walk->layout;

    if (!walk->state) {
        __u64 next = job_word(walk, walk->interpreter + layout->interpreter_next);

        if (!next)
            return PYTHON_STOP;
        walk->interpreter = next;
        walk->state = job_word(walk, next + layout->interpreter_threads);
        return PYTHON_GO_ON;
    }
    if (try_state(walk))
        return PYTHON_STOP;
    if (walk->block[THREAD_INTERPRETER / 8] != walk->interpreter) {
        walk->part.findings |= PYTHON_MISFIT;
        return cut_walk(walk);
    }
    walk->state = walk->block[THREAD_NEXT / 8];
    return PYTHON_GO_ON;
}

/* While the collector looks for garbage, it runs no Python code and so keeps the GIL. */
WALK_INLINE bool is_marking(struct python_walk *walk)
{
    __u64 flags = 0;

    if (!read_block(walk, walk->block, GENERATIONS * GENERATION_SIZE,
                    walk->interpreter + walk->layout.interpreter_generations))
        return false;
    for (int generation = 0; generation < GENERATIONS; generation++)
        for (int end = 0; end < 2; end++)
            flags |=
                job_word(walk, (walk->block[generation * GENERATION_SIZE / 8 + end] & ~3ull) + 8);
    return flags & BEING_COLLECTED;
}

/* For the GIL's holder. A finalizer may have let go of the GIL, so the collector may be another. */
WALK_INLINE void note_collection(struct python_walk *walk, __u64 turn)
{
    const struct python_layout *layout = &walk->layout;
    bool collecting =
        (__u32)job_word(walk, walk->interpreter + layout->interpreter_collecting) == 1;

    if (!collecting || (walk->hints.clean_turn != turn && is_marking(walk)))
        walk->hints.clean_turn = turn;
    if (collecting && walk->hints.clean_turn == turn)
        walk->part.findings |= PYTHON_COLLECTING;
}

/* After the search: the GIL and the collector. Do frames follow? */
WALK_INLINE enum python_step read_interpreter(struct python_walk *walk)
{
    const struct python_layout *layout = &walk->layout;
    struct python_part *part = &walk->part;

    if (!walk->frame || walk->hints.state != walk->state)
        walk->hints = (struct python_hints){walk->frame ? walk->state : 0, 0};
    if (!walk->interpreter)
        return PYTHON_STOP;
    part->gil = layout->runtime_gil ? layout->runtime + layout->runtime_gil
                                    : job_word(walk, walk->interpreter + layout->interpreter_gil);
    /* last_holder, locked and switch_number */
    if (read_block(walk, walk->block, 24, part->gil + layout->gil_holder) && walk->block[0]) {
        __u64 id = job_word(walk, walk->block[0] + layout->thread_id);

        part->last_holder = id ? id + walk->pthread_size : 0;
        if (part->last_holder == walk->thread_pointer)
            part->findings |= PYTHON_HELD_IT_LAST;
        if ((__u32)walk->block[1] == 1) {
            part->findings |= PYTHON_GIL_HELD;
            if (walk->block[0] == walk->hints.state && layout->interpreter_collecting)
                note_collection(walk, walk->block[2] + 1);
        }
    }
    if (!walk->frame)
        return PYTHON_STOP;
    /* A subinterpreter: the thread may have more frames in the one that called it. */
    if (job_word(walk, walk->interpreter + layout->interpreter_next))
        part->findings |= PYTHON_CUT;
    return PYTHON_GO_ON;
}

/* The latest frame was the first that a native call ran, unless that call has none yet. */
WALK_INLINE void mark_entry(struct python_walk *walk, __u64 stack_address)
{
    struct walked_frame *latest =
        &walk->part.frames[masked(walk->part.count - 1, PYTHON_WALK_MAX - 1)];

    if (walk->part.count && !latest->entry)
        latest->entry = stack_address ? stack_address : PYTHON_ENTRY_SOMEWHERE;
}

/* In bytes from the start of the bytecode. */
WALK_INLINE __s64 instruction_of(struct python_walk *walk, __u64 code)
{
    const struct python_layout *layout = &walk->layout;
    __u64 instruction = field_of(walk->frame_block, layout->frame_instruction);
    __u64 copy = layout->frame_copy ? (__u32)field_of(walk->frame_block, layout->frame_copy) : 0;

    if (layout->style == PYTHON_FRAME_OBJECTS)
        return (__s64)(__s32)instruction * layout->instruction_size;
    /* With no GIL, each thread has its own copy of the bytecode. */
    return instruction -
           (copy ? job_word(walk, walk->code.copies + 8 + 8 * copy) : code + layout->code_size);
}

WALK_INLINE bool add_frame(struct python_walk *walk, __u64 place)
{
    const struct python_layout *layout = &walk->layout;
    __u64 code = field_of(walk->frame_block, layout->frame_code) & ~3ull; /* 3.14 tags it */

    if (walk->part.count >= PYTHON_WALK_MAX || !read_code(walk, code))
        return false;
    __s64 instruction = instruction_of(walk, code);

    if (layout->style != PYTHON_FRAME_OBJECTS) {
        /* A frame that has not started is in no traceback either. */
        if (instruction >= -2 && instruction < (__s64)walk->code.first_traceable &&
            (__u8)field_of(walk->frame_block, layout->frame_owner) != OWNED_BY_GENERATOR)
            return true;
        if (instruction < -2 || instruction > (__s64)walk->code.bytecode_size)
            return false;
    }
    struct walked_frame *frame = &walk->part.frames[masked(walk->part.count, PYTHON_WALK_MAX - 1)];

    frame->code = code;
    frame->fingerprint = walk->code.fingerprint;
    frame->entry = 0;
    frame->instruction = instruction;
    frame->place = place / 8;
    walk->part.count++;
    return true;
}

WALK_INLINE enum python_step frame_step(struct python_walk *walk)
{
    const struct python_layout *layout = &walk->layout;

    if (!read_block(walk, walk->frame_block, layout->frame_size, walk->frame))
        return cut_walk(walk);
    if (layout->style == PYTHON_ENTRY_FRAMES &&
        (__u8)field_of(walk->frame_block, layout->frame_owner) >= OWNED_BY_EVALUATOR) {
        mark_entry(walk, walk->frame);
    } else if (!add_frame(walk, walk->frame)) {
        return cut_walk(walk);
    } else if (layout->style == PYTHON_FRAME_OBJECTS ||
               (layout->style == PYTHON_ENTRY_FLAGS &&
                (__u8)field_of(walk->frame_block, layout->frame_owner - 1))) {
        mark_entry(walk, walk->call);
        if (walk->call)
            walk->call = job_word(walk, walk->call + layout->call_previous);
    }
    walk->frame = field_of(walk->frame_block, layout->frame_previous);
    return walk->frame ? PYTHON_GO_ON : PYTHON_STOP;
}
