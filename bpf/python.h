/* What the unwinder and the kernel's walker tell each other of a CPython interpreter. */
#pragma once

#include "sizes.h"

/* How the frames are linked, and how one finds the native call that runs them. */
enum python_style {
    PYTHON_FRAME_OBJECTS, /* 3.9 and 3.10: one native call for each frame */
    PYTHON_ENTRY_FLAGS,   /* 3.11: the first frame of each call has a flag */
    PYTHON_ENTRY_FRAMES,  /* a frame on the native stack stands before each call's frames */
};

/*
 * It comes from the unwinder, so the walker trusts none of it. The small numbers are offsets. Those
 * that only some versions have are 0 in the others.
 */
struct python_layout {
    __u64 runtime; /* the address of _PyRuntime, or 0 if there is no interpreter to walk */
    __u64 code_type, string_type, bytes_type;
    __u16 style;
    __u16 runtime_interpreters, runtime_gil;
    __u16 interpreter_next, interpreter_threads, interpreter_gil;
    __u16 interpreter_generations, interpreter_collecting;
    __u16 gil_holder;
    __u16 thread_id, thread_frame, thread_call;
    __u16 call_previous, call_frame; /* a _PyCFrame, which is a local variable of the evaluator */
    __u16 frame_size, frame_previous, frame_code, frame_instruction, frame_owner, frame_copy;
    __u16 instruction_size; /* where a frame holds an index and not a pointer */
    __u16 code_size, code_first_line, code_file, code_name, code_lines;
    __u16 code_first_traceable, code_copies; /* the bytecode follows the first `code_size` bytes */
    __u16 object_type;                       /* an object's length is the next word */
    __u16 string_kind_bit, ascii_data, wide_data;
};

/* What the walker keeps for each thread. Zeros will do, and so will another thread's. */
struct python_hints {
    __u64 state;
    __u64 clean_turn; /* a turn with the GIL in which no other thread was collecting garbage */
};

#define PYTHON_ENTRY_SOMEWHERE 1

struct walked_frame {
    __u64 code;
    __u64 fingerprint;
    __u64 entry; /* 0, or it is the first of a native call, with an address on that call's stack */
    __s32 instruction; /* in bytes; negative before the first */
    __u32 place;       /* some bits of the frame's own address */
};

enum python_findings {
    PYTHON_CUT = 1,
    PYTHON_MISFIT = 2, /* the interpreter is not laid out as was thought */
    PYTHON_GIL_HELD = 4,
    PYTHON_HELD_IT_LAST = 8, /* this very thread */
    PYTHON_COLLECTING = 16,
};

#define PYTHON_WALK_MAX 256

/* The Python part of a snapshot. It ends after `count` frames. */
struct python_part {
    __u64 gil;
    __u64 last_holder;     /* its thread pointer */
    __u64 futex;           /* what the thread waits on, if it is in that call */
    __u32 last_holder_tid; /* as the process sees it, or 0 */
    __u16 findings;
    __u16 count;
    struct walked_frame frames[PYTHON_WALK_MAX]; /* from the innermost out */
};

#define PYTHON_PART_MAX sizeof(struct python_part)

enum code_text { CODE_NAME, CODE_FILE, CODE_LINES, CODE_TEXTS };

#define CODE_STRING_MAX 4096 /* bytes */
#define CODE_LINES_MAX 14336 /* what is left of the 32 KiB that a per-CPU entry may have */

/* An interpreter record. The texts follow in order, without those that were not in memory. */
struct code_record {
    __u64 fingerprint;
    __s32 first_line;
    __u16 sizes[CODE_TEXTS];
    __u8 widths[CODE_TEXTS]; /* bytes to a character; 0 if the text is missing */
    __u8 has_all_lines;
};

#define ONLY_NATIVE ", so its stacks have only native frames"
#define PYTHON_MISFIT_NOTE "this CPython is not laid out like others of its version" ONLY_NATIVE
