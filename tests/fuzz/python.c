/*
 * What reads an interpreter's memory, including the walker that the kernel runs. The first byte
 * chooses a version, whose sound heap is built here. The rest is a list of damage and of reads.
 */
#include "bpf/python_walk.h"
#include "daemon/unwinder/python_codes.h"
#include "daemon/unwinder/python_state.h"
#include "daemon/unwinder/python_versions.h"

#include <assert.h>

#define BASE 0x10000
#define THREAD_POINTER 0x7000000
#define FRAMES 4

/* Where things lie in the heap. Each frame has its code object and texts after it. */
enum { RUNTIME = 0, GIL = 0x180, INTERPRETER = 0x200, STATE = 0x600, CALL = 0x700, FIRST = 0x800 };
enum { CODE = 0x80, NAME = 0x180, FILE_NAME = 0x200, LINES = 0x280, STRIDE = 0x300 };
enum { CODE_TYPE = 1, STRING_TYPE, BYTES_TYPE };
enum action { DAMAGE, READ_THREAD, READ_SNAPSHOT, LEARN, FORK, TAKE_OFFSETS, ACTIONS };

static uint8_t heap[FIRST + FRAMES * STRIDE];

static bool read_heap(const struct memory *memory, uint64_t address, void *buffer, size_t size)
{
    (void)memory;
    address -= BASE;
    return address <= sizeof(heap) && size <= sizeof(heap) - address &&
           memcpy(buffer, heap + address, size);
}

/* The walker's header is here only for its constants. */
WALK_INLINE bool read_job(struct python_walk *walk __attribute__((unused)), void *to, __u64 size,
                          __u64 address)
{
    return read_heap(NULL, address, to, size);
}

static void put(size_t at, uint64_t word)
{
    memcpy(heap + at, &word, sizeof(word));
}

static void put_string(const struct python_layout *layout, size_t at, const void *characters,
                       size_t length, uint64_t width)
{
    uint64_t state = width | STRING_IS_COMPACT | (width == 1 ? STRING_IS_ASCII : 0);

    put(at + layout->object_type, STRING_TYPE);
    put(at + layout->object_type + 8, length);
    put(at + layout->object_type + 24, state << layout->string_kind_bit);
    memcpy(heap + at + (width == 1 ? layout->ascii_data : layout->wide_data), characters,
           length * width);
}

/* Each is at line 8 of `f`, in the file `读`. */
static void put_frame(const struct python *python, size_t at, bool is_last)
{
    const struct python_layout *layout = &python->layout;
    size_t code = at + CODE;

    put(at + layout->frame_previous, is_last ? 0 : BASE + at + STRIDE);
    put(at + layout->frame_code, BASE + code);
    put(at + layout->frame_instruction,
        layout->style == PYTHON_FRAME_OBJECTS ? 0 : BASE + code + layout->code_size);
    put(code + layout->object_type, CODE_TYPE);
    put(code + layout->object_type + 8, 8);
    put(code + layout->code_first_line, 7);
    put(code + layout->code_name, BASE + at + NAME);
    put(code + layout->code_file, BASE + at + FILE_NAME);
    put(code + layout->code_lines, BASE + at + LINES);
    put_string(layout, at + NAME, "f", 1, 1);
    put_string(layout, at + FILE_NAME, u"读", 1, 2);
    put(at + LINES + layout->object_type, BYTES_TYPE);
    put(at + LINES + layout->object_type + 8, 2);
    put(at + LINES + layout->object_type + 24, python->minor == 9    ? 0x0100
                                               : python->minor == 10 ? 0x0110
                                                                     : 0x02ef);
}

static struct python *build(uint8_t choice)
{
    struct python *python = NEW(struct python);
    struct python_layout *layout = &python->layout;

    python->minor = OLDEST_MINOR + choice % (NEWEST_MINOR - OLDEST_MINOR + 1);
    python->codes = codes_new();
    python_offsets(python->minor, choice >> 7 && python->minor >= 13, layout);
    layout->runtime = BASE + RUNTIME;
    layout->code_type = CODE_TYPE;
    layout->string_type = STRING_TYPE;
    layout->bytes_type = BYTES_TYPE;
    size_t gil = layout->runtime_gil ?: GIL;

    memset(heap, 0, sizeof(heap));
    put(RUNTIME + layout->runtime_interpreters, BASE + INTERPRETER);
    put(INTERPRETER + layout->interpreter_threads, BASE + STATE);
    if (layout->interpreter_gil)
        put(INTERPRETER + layout->interpreter_gil, BASE + gil);
    put(INTERPRETER + layout->interpreter_collecting, 1);
    put(gil + layout->gil_holder, BASE + STATE);
    put(gil + layout->gil_holder + 8, 1);
    put(STATE + THREAD_INTERPRETER, BASE + INTERPRETER);
    put(STATE + layout->thread_id, THREAD_POINTER);
    put(STATE + layout->thread_call, BASE + CALL);
    put(layout->thread_frame ? STATE + layout->thread_frame : CALL + layout->call_frame,
        BASE + FIRST);
    for (int frame = 0; frame < FRAMES; frame++)
        put_frame(python, FIRST + frame * STRIDE, frame == FRAMES - 1);
    return python;
}

static void check(const struct python_stack *stack, bool is_sound)
{
    assert(stack->count <= PYTHON_FRAMES_MAX);
    assert(!is_sound || (stack->count == FRAMES && !stack->is_cut && !stack->is_misfit &&
                         stack->holder_thread_pointer == THREAD_POINTER));
    for (const struct python_frame *frame = stack->frames; frame < stack->frames + stack->count;
         frame++) {
        assert(strlen(frame->function) + strlen(frame->file) < 1 << 18 && frame->line >= 0);
        assert(!is_sound ||
               (equals(frame->function, "f") && equals(frame->file, "读") && frame->line == 8));
    }
}

/* Each action is a byte, a length, and that many bytes. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct memory memory = {read_heap};
    static struct python_stack stack;
    struct python *python = build(size ? data[0] : 0), *child;
    bool is_sound = true;

    for (size_t at = 1; at + 2 <= size && data[at + 1] <= size - at - 2; at += 2 + data[at + 1]) {
        size_t length = data[at + 1], place;
        AUTO_FREE uint8_t *bytes = memcpy(must(malloc(length + !length)), data + at + 2, length);
        struct debug_offsets offsets = {.cookie = {'x', 'd', 'e', 'b', 'u', 'g', 'p', 'y'}};

        switch (data[at] % ACTIONS) {
        case DAMAGE:
            place = length > 2 ? (bytes[0] | bytes[1] << 8) % sizeof(heap) : sizeof(heap);
            if (length - 2 <= sizeof(heap) - place)
                memcpy(heap + place, bytes + 2, length - 2);
            is_sound = false;
            break;
        case READ_THREAD:
            python_read_thread(python, THREAD_POINTER, 0, &memory, &stack);
            check(&stack, is_sound);
            break;
        case READ_SNAPSHOT:
            python_read_snapshot(python, bytes, length, &memory, &stack);
            check(&stack, false);
            break;
        case LEARN:
            python_learn(python, bytes, length);
            is_sound = false;
            break;
        case FORK:
            child = python_fork(python);
            python_free(python);
            python = child;
            break;
        default: /* it may take some, and the walker must trust none */
            for (size_t index = 0; index < length / 2 && index < ARRAY_SIZE(offsets.words); index++)
                offsets.words[index] = bytes[2 * index] | bytes[2 * index + 1] << 8;
            python_apply_debug_offsets(python->minor, &offsets, &python->layout);
            is_sound = false;
        }
    }
    python_free(python);
    return 0;
}
