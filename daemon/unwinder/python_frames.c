/* Naming the frames of a walk, whether the kernel made it or we did. */
#include "bpf/python_walk.h"
#include "python_codes.h"
#include "python_lines.h"
#include "python_state.h"
#include "python_versions.h"

#define LINES_MAX (4 << 20)
#define LIVE_TRIES 4

WALK_INLINE bool read_job(struct python_walk *walk, void *to, __u64 size, __u64 address)
{
    const struct memory *memory = (const struct memory *)walk->source;

    return !size || memory->read(memory, address, to, size);
}

static void prepare_walk(struct python_walk *walk, const struct python *python,
                         const struct memory *memory, uint64_t thread_pointer)
{
    memset(walk, 0, offsetof(struct python_walk, part.frames));
    walk->source = (uintptr_t)memory;
    walk->layout = python->layout;
    walk->thread_pointer = thread_pointer;
}

static void repeat_step(struct python_walk *walk, bool is_searching)
{
    for (int left = is_searching ? PYTHON_SEARCH_STEPS : PYTHON_FRAME_STEPS; left--;)
        if ((is_searching ? search_step(walk) : frame_step(walk)) == PYTHON_STOP)
            return;
    cut_walk(walk);
}

static void walk_thread(struct python_walk *walk)
{
    if (begin_walk(walk) == PYTHON_GO_ON)
        repeat_step(walk, true);
    if (read_interpreter(walk) == PYTHON_GO_ON)
        repeat_step(walk, false);
}

bool python_fits(const struct python *python, const struct memory *memory)
{
    struct python_walk walk;

    /* A thread that ends meanwhile can spoil one look. */
    for (int try = 0; try < LIVE_TRIES; try++) {
        prepare_walk(&walk, python, memory, 0);
        walk_thread(&walk);
        if (!(walk.part.findings & PYTHON_MISFIT) ||
            !read_job(&walk, &walk.word, sizeof(walk.word), python->layout.runtime))
            return true; /* or it has exited */
    }
    return false;
}

void python_learn(struct python *python, const void *bytes, size_t size)
{
    codes_trim(python->codes);
    codes_learn_record(python->codes, bytes, size);
}

/* For what the kernel could not send. NULL if that code object is no longer there. */
static struct code *fetch_code(struct python *python, const struct walked_frame *frame,
                               const struct memory *memory)
{
    /* Without some of the texts, the kernel had only half a fingerprint. */
    uint64_t known = (uint32_t)frame->fingerprint ? UINT64_MAX : ~(uint64_t)UINT32_MAX;
    struct code_text_bytes texts[CODE_TEXTS];
    uint8_t *copies[CODE_TEXTS];
    struct python_walk walk;
    struct code *code = NULL;

    prepare_walk(&walk, python, memory, 0);
    if (!read_code(&walk, frame->code) || (walk.code.fingerprint & known) != frame->fingerprint)
        return NULL;
    uint64_t before = walk.code.fingerprint;

    for (int which = 0; which < CODE_TEXTS; which++) {
        const struct job_text *text = &walk.code.texts[which];
        size_t limit = which == CODE_LINES ? LINES_MAX : CODE_STRING_MAX;
        size_t size = !text->width ? 0 : text->size < limit ? text->size : limit;

        copies[which] = must(malloc(size + 1));
        texts[which] = (struct code_text_bytes){
            copies[which], size,
            read_job(&walk, copies[which], size, text->address) ? text->width : 0};
    }
    if (read_code(&walk, frame->code) && walk.code.fingerprint == before)
        code = codes_learn(python->codes, frame->fingerprint, (int)walk.code.first_line, texts,
                           walk.code.texts[CODE_LINES].size <= LINES_MAX);
    for (int which = 0; which < CODE_TEXTS; which++)
        free(copies[which]);
    return code;
}

/* Is all of it known? */
static bool describe(const struct python *python, const struct code *code, int instruction,
                     struct python_frame *frame)
{
    frame->function = code && code->name ? code->name : "?";
    frame->file = code && code->file ? code->file : "?";
    frame->line = 0;
    if (!code)
        return false;
    frame->line = python_line(&(struct line_table){python->minor, code->first_line, code->lines,
                                                   code->lines_size, code->has_all_lines},
                              instruction);
    return code->name && code->file && (frame->line || code->has_all_lines);
}

/* A chain that loops is walked until there is no more room. */
static size_t frames_before_a_loop(const struct python_part *part)
{
    for (size_t count = 1; count < part->count; count++)
        for (size_t earlier = 0; earlier < count; earlier++)
            if (part->frames[earlier].place == part->frames[count].place &&
                part->frames[earlier].code == part->frames[count].code)
                return count;
    return part->count;
}

static void name_frames(struct python *python, const struct python_part *part,
                        const struct memory *memory, struct python_stack *stack)
{
    codes_trim(python->codes);
    stack->is_cut = part->findings & PYTHON_CUT;
    stack->count = stack->is_cut ? frames_before_a_loop(part) : part->count;
    for (size_t index = 0; index < stack->count; index++) {
        const struct walked_frame *walked = &part->frames[index];
        struct python_frame *frame = &stack->frames[index];
        const struct code *code = codes_find(python->codes, walked->fingerprint);

        if (!describe(python, code, walked->instruction, frame) &&
            !((code = fetch_code(python, walked, memory)) &&
              describe(python, code, walked->instruction, frame)))
            stack->is_cut = true;
        frame->is_entry = walked->entry;
        frame->stack_address = walked->entry == PYTHON_ENTRY_SOMEWHERE ? 0 : walked->entry;
    }
}

static void read_part(struct python *python, const struct python_part *part,
                      const struct memory *memory, struct python_stack *stack)
{
    bool held_it_last = part->findings & PYTHON_HELD_IT_LAST,
         is_held = part->findings & PYTHON_GIL_HELD;

    name_frames(python, part, memory, stack);
    stack->is_collecting = part->findings & PYTHON_COLLECTING;
    stack->waits_for_gil = part->gil && !(is_held && held_it_last) &&
                           part->futex - (part->gil + python->layout.gil_holder) < GIL_TAIL_SIZE;
    /* A thread that is woken to take the GIL finds it free, and has waited for its last holder. */
    bool has_holder = is_held || (stack->waits_for_gil && !held_it_last);

    stack->holder_thread_pointer = has_holder ? part->last_holder : 0;
    stack->holder_tid = has_holder ? part->last_holder_tid : 0;
    stack->is_misfit = (part->findings & PYTHON_MISFIT) && !python_fits(python, memory);
}

void python_read_snapshot(struct python *python, const void *bytes, size_t size,
                          const struct memory *memory, struct python_stack *stack)
{
    const size_t head = offsetof(struct python_part, frames);
    struct python_part part;

    if (size >= head && size <= sizeof(part))
        memcpy(&part, bytes, size);
    if (size < head || size > sizeof(part) || part.count > (size - head) / sizeof(*part.frames)) {
        memset(&part, 0, head);
        part.findings = PYTHON_CUT;
    }
    read_part(python, &part, memory, stack);
}

/* How many frames, from the outermost in, both walks found. Only the last may have moved on. */
static size_t frames_in_common(const struct python_part *a, const struct python_part *b)
{
    size_t common = 0;

    while (common < a->count && common < b->count) {
        const struct walked_frame *in_a = &a->frames[a->count - 1 - common];
        const struct walked_frame *in_b = &b->frames[b->count - 1 - common];

        if (in_a->place != in_b->place || in_a->fingerprint != in_b->fingerprint)
            break;
        common++;
        if (in_a->instruction != in_b->instruction)
            break;
    }
    return common;
}

/* A running thread's frames change as they are read, so only what two walks agree on is kept. */
void python_read_thread(struct python *python, uint64_t thread_pointer, uint64_t futex,
                        const struct memory *memory, struct python_stack *stack)
{
    struct python_part earlier, best;
    struct python_walk walk;

    prepare_walk(&walk, python, memory, thread_pointer);
    walk_thread(&walk);
    for (int try = 0; try < LIVE_TRIES; try++) {
        earlier = walk.part;
        walk_thread(&walk);
        size_t common = frames_in_common(&earlier, &walk.part);
        bool agree = common == walk.part.count && common == earlier.count;

        if (agree || !try || common > best.count) {
            best = walk.part;
            best.count = common;
            memcpy(best.frames, walk.part.frames + walk.part.count - common,
                   common * sizeof(*best.frames));
            best.findings |= agree ? 0 : PYTHON_CUT;
        }
        if (agree && !(best.findings & PYTHON_CUT))
            break;
    }
    best.futex = futex;
    read_part(python, &best, memory, stack);
}
