/* tests/cpython/programs/helper.c checks all of this against each version's own headers. */
#include "python_versions.h"

#include <stdint.h>
#include <string.h>

#define GC_GENERATIONS 24 /* within the collector's state */

/* Each version is the one before it, with changes. */
static void become_3_9(struct python_layout *layout)
{
    *layout = (struct python_layout){
        .style = PYTHON_FRAME_OBJECTS,
        .runtime_interpreters = 32,
        .runtime_gil = 352,
        .interpreter_threads = 8,
        .interpreter_generations = 640,
        .interpreter_collecting = 816,
        .gil_holder = 8,
        .thread_id = 176,
        .thread_frame = 24,
        .frame_size = 112,
        .frame_previous = 24,
        .frame_code = 32,
        .frame_instruction = 104,
        .instruction_size = 1,
        .code_size = 128,
        .code_first_line = 40,
        .code_file = 104,
        .code_name = 112,
        .code_lines = 120,
        .object_type = 8,
        .string_kind_bit = 2,
        .ascii_data = 48,
        .wide_data = 72,
    };
}

static void become_3_10(struct python_layout *layout)
{
    layout->thread_call = 48;
    layout->call_previous = 8;
    layout->frame_instruction = 96;
    layout->instruction_size = 2;
}

static void become_3_11(struct python_layout *layout)
{
    layout->style = PYTHON_ENTRY_FLAGS;
    layout->runtime_interpreters = 40;
    layout->runtime_gil = 360;
    layout->interpreter_threads = 16;
    layout->interpreter_generations = 672;
    layout->interpreter_collecting = 848;
    layout->thread_id = 152;
    layout->thread_frame = 0;
    layout->thread_call = 56;
    layout->call_previous = 16;
    layout->call_frame = 8;
    layout->frame_size = 72;
    layout->frame_previous = 48;
    layout->frame_instruction = 56;
    layout->frame_owner = 69;
    layout->instruction_size = 0;
    layout->code_size = 184;
    layout->code_first_line = 72;
    layout->code_file = 112;
    layout->code_name = 120;
    layout->code_lines = 136;
    layout->code_first_traceable = 168;
}

static void become_3_12(struct python_layout *layout)
{
    layout->style = PYTHON_ENTRY_FRAMES;
    layout->runtime_gil = 0;
    layout->interpreter_threads = 72;
    layout->interpreter_gil = 384;
    layout->interpreter_generations = 136;
    layout->interpreter_collecting = 312;
    layout->thread_id = 136;
    layout->call_previous = layout->call_frame = 0;
    layout->frame_previous = 8;
    layout->frame_code = 0;
    layout->frame_owner = 70;
    layout->code_size = 192;
    layout->code_first_line = 68;
    layout->code_first_traceable = 176;
    layout->ascii_data = 40;
    layout->wide_data = 56;
}

/* From here on, the debug offsets describe the runtime, the interpreter and the GIL. */
static void become_3_13(struct python_layout *layout)
{
    layout->thread_id = 152;
    layout->thread_frame = 72;
    layout->thread_call = 0;
    layout->code_size = 200;
    layout->code_first_traceable = 184;
}

static void become_3_14(struct python_layout *layout)
{
    layout->frame_size = 80;
    layout->frame_owner = 74;
    layout->code_size = 208;
    layout->code_first_traceable = 192;
}

/* Every object's header is two words longer. */
static void become_free_threaded(int minor, struct python_layout *layout)
{
    __u16 *in_objects[] = {&layout->object_type, &layout->code_size, &layout->code_first_line,
                           &layout->code_file,   &layout->code_name, &layout->code_lines,
                           &layout->ascii_data,  &layout->wide_data, &layout->code_first_traceable};

    for (size_t index = 0; index < sizeof(in_objects) / sizeof(*in_objects); index++)
        *in_objects[index] += 16;
    if (minor < 14)
        return;
    layout->frame_copy = 72;
    layout->frame_owner = 78;
    layout->code_copies = 224;
    layout->code_size = 232;
    layout->string_kind_bit = 8;
}

bool python_offsets(int minor, bool is_free_threaded, struct python_layout *layout)
{
    static void (*const steps[])(struct python_layout *) = {
        become_3_9, become_3_10, become_3_11, become_3_12, become_3_13, become_3_14,
    };

    if (minor < OLDEST_MINOR || minor > NEWEST_MINOR)
        return false;
    for (int step = 0; step <= minor - OLDEST_MINOR; step++)
        steps[step](layout);
    if (is_free_threaded)
        become_free_threaded(minor, layout);
    return true;
}

static __u64 word_at(const struct debug_offsets *offsets, size_t place)
{
    return offsets->words[(place - offsetof(struct debug_offsets, words)) / 8];
}

bool python_apply_debug_offsets(int minor, const struct debug_offsets *offsets,
                                struct python_layout *layout)
{
/* What the table holds at that place, which moved in 3.14. */
#define GIVEN(in_3_13, in_3_14) word_at(offsets, (const size_t[]){in_3_13, in_3_14}[minor != 13])
    __u64 gc = GIVEN(80, 88), collecting = gc + GIVEN(576, 656);
    __u64 holder = GIVEN(144, 152) - GIVEN(120, 128);
    const struct {
        __u16 *place;
        __u64 value;
    } taken[] = {
        {&layout->runtime_interpreters, GIVEN(40, 40)},
        {&layout->interpreter_next, GIVEN(64, 64)},
        {&layout->interpreter_threads, GIVEN(72, 72)},
        {&layout->interpreter_gil, GIVEN(112, 120)},
        {&layout->interpreter_generations, gc + GC_GENERATIONS},
        /* With no GIL, nothing tells which thread collects. */
        {&layout->interpreter_collecting, offsets->is_free_threaded ? 0 : collecting},
        {&layout->gil_holder, holder},
    };

    if (memcmp(offsets->cookie, "xdebugpy", sizeof(offsets->cookie)) != 0)
        return false;
    for (size_t index = 0; index < sizeof(taken) / sizeof(*taken); index++) {
        if (taken[index].value > UINT16_MAX)
            return false;
        *taken[index].place = taken[index].value;
    }
    return layout->thread_frame == GIVEN(184, 208) && layout->thread_id == GIVEN(192, 216) &&
           layout->frame_previous == GIVEN(232, 256) && layout->frame_code == GIVEN(240, 264) &&
           layout->frame_instruction == GIVEN(248, 272) && layout->frame_owner == GIVEN(264, 288) &&
           layout->code_file == GIVEN(280, 320) && layout->code_name == GIVEN(288, 328) &&
           layout->code_lines == GIVEN(304, 344) && layout->code_first_line == GIVEN(312, 352) &&
           layout->code_size == GIVEN(344, 384) && layout->object_type == GIVEN(360, 408) &&
           layout->ascii_data == GIVEN(560, 640);
#undef GIVEN
}
