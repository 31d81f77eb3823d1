/* The current thread's Python frames, and the names and lines of their code objects. */
#pragma once

#include "bpf/core/scratch.bpf.h"
#include "bpf/stacks.h"
#include "task_states.bpf.h"

VERIFIED_ONCE int python_read_text(__u32 owner, __u32 which);
#define READ_TEXT(walk, which) python_read_text((walk)->source, which)
#include "bpf/python_walk.h"

#define PYTHON_WALKERS 3 /* one for each program that takes snapshots */
#define SENT_CODE_BITS 17
#define STEPS_IN_BATCH 32
#define TEXTS_MASK (2 * CODE_STRING_MAX - 1)

struct python_walker {
    struct python_walk walk; /* its source is its own number */
    __u64 salt;              /* of the image, and what its unwinder has been told */
    __u32 shard;
    __u32 unused;
    struct interpreter_record record;
    struct code_record code;
    char texts[TEXTS_MASK + 1 + CODE_LINES_MAX];
};

_Static_assert(sizeof(struct code_record) + sizeof(((struct python_walker *)0)->texts) <=
                   INTERPRETER_RECORD_MAX,
               "a code object goes in one record");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, PYTHON_WALKERS);
    __type(key, __u32);
    __type(value, struct python_walker);
} python_walkers SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, THREAD_SLOTS);
    __type(key, __u32);
    __type(value, struct python_hints);
} python_threads SEC(".maps");

/* A code object that loses its place here to another is only sent again. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1 << SENT_CODE_BITS);
    __type(key, __u32);
    __type(value, __u64);
} sent_codes SEC(".maps");

WALK_INLINE bool read_job(struct python_walk *walk __attribute__((unused)), void *to, __u64 size,
                          __u64 address)
{
    return bpf_probe_read_user(to, size, (void *)address) == 0;
}

static __always_inline struct python_walker *walker_of(__u32 owner)
{
    return bpf_map_lookup_elem(&python_walkers, &owner);
}

static __always_inline struct python_hints *current_hints(void)
{
    __u32 key = current_ids() & (THREAD_SLOTS - 1);

    return bpf_map_lookup_elem(&python_threads, &key);
}

VERIFIED_ONCE int python_read_text(__u32 owner, __u32 which)
{
    struct python_walker *walker = walker_of(owner);

    return walker && read_text(&walker->walk, which);
}

VERIFIED_ONCE int python_append_text(__u32 owner, __u32 number)
{
    struct python_walker *walker = walker_of(owner);
    __u64 which = number;

    opaque(which);
    if (!walker || which >= CODE_TEXTS)
        return 0;
    const struct job_text *text = &walker->walk.code.texts[which];
    __u64 limit = which == CODE_LINES ? CODE_LINES_MAX : CODE_STRING_MAX - 4;
    __u64 size = text->size < limit ? text->size : limit;
    char *end = walker->texts + masked(walker->record.size - sizeof(walker->code), TEXTS_MASK);

    opaque(size);
    if (!text->width || size > CODE_LINES_MAX || !read_job(NULL, end, size, text->address))
        return 0;
    walker->code.sizes[which] = size;
    walker->code.widths[which] = text->width;
    walker->code.has_all_lines = which == CODE_LINES && size == text->size;
    walker->record.size += size;
    return 0;
}

/* Now, since the process may be gone before the daemon looks, or the object freed. */
VERIFIED_ONCE int python_send_code(__u32 owner)
{
    struct python_walker *walker = walker_of(owner);

    if (!walker)
        return 0;
    __u64 mark = mixed(walker->salt, walker->walk.code.fingerprint);
    __u32 key = mark >> (64 - SENT_CODE_BITS);
    __u64 *sent = bpf_map_lookup_elem(&sent_codes, &key);

    if (!sent || *sent == mark)
        return 0;
    walker->code = (struct code_record){.fingerprint = walker->walk.code.fingerprint,
                                        .first_line = walker->walk.code.first_line};
    walker->record.size = sizeof(walker->code);
    for (__u32 which = 0; which < CODE_TEXTS; which++)
        python_append_text(owner, which);
    void *ring = bpf_map_lookup_elem(&rings, &walker->shard);

    if (!ring)
        return 0;
    __u64 flags = admission(ring, walker->shard, walker->record.size, PRIORITY_EVENT);

    opaque(flags);
    __u64 size = *(volatile __u32 *)&walker->record.size;

    if (flags && size <= sizeof(walker->code) + sizeof(walker->texts) &&
        !bpf_ringbuf_output(ring, &walker->record, sizeof(walker->record) + size, flags))
        *sent = mark;
    return 0;
}

VERIFIED_ONCE int python_step(__u32 owner, __u32 is_searching)
{
    struct python_walker *walker = walker_of(owner);

    if (!walker)
        return PYTHON_STOP;
    if (is_searching)
        return search_step(&walker->walk);
    __u32 count = walker->walk.part.count;
    enum python_step step = frame_step(&walker->walk);

    if (walker->walk.part.count != count)
        python_send_code(owner);
    return step;
}

/* Two short loops load much faster than one long one. */
VERIFIED_ONCE int python_batch(__u32 owner, __u32 is_searching)
{
    for (int step = 0; step < STEPS_IN_BATCH; step++)
        if (python_step(owner, is_searching) != PYTHON_GO_ON)
            return PYTHON_STOP;
    return PYTHON_GO_ON;
}

static __always_inline void repeat_step(struct python_walk *walk, const bool is_searching)
{
    const int steps = is_searching ? PYTHON_SEARCH_STEPS : PYTHON_FRAME_STEPS;

    for (int batch = 0; batch < steps / STEPS_IN_BATCH; batch++)
        if (python_batch(walk->source, is_searching) != PYTHON_GO_ON)
            return;
    cut_walk(walk);
}

VERIFIED_ONCE int python_begin(__u32 owner)
{
    struct python_walker *walker = walker_of(owner);
    struct python_hints *hints = current_hints();

    if (!walker || !hints)
        return PYTHON_STOP;
    walker->walk.source = owner;
    walker->walk.hints = *hints;
    return begin_walk(&walker->walk);
}

/* glibc has the kernel clear each thread's id at its exit, and so shows where it keeps them all. */
static __always_inline __u32 tid_at(struct python_walk *walk, __u64 thread_pointer, __u32 own_tid)
{
    __u64 own = (__u64)READ(task_struct, current_task(), clear_child_tid);
    __u64 offset = own - walk->thread_pointer;

    if (thread_pointer == walk->thread_pointer)
        return own_tid;
    if (offset + PTHREAD_SIZE_MAX > 2 * PTHREAD_SIZE_MAX || (__u32)job_word(walk, own) != own_tid)
        return 0;
    __u32 tid = job_word(walk, thread_pointer + offset);

    return tid < PID_MAX_LIMIT ? tid : 0;
}

VERIFIED_ONCE int python_survey(__u32 owner, __u32 own_tid)
{
    struct python_walker *walker = walker_of(owner);
    struct python_hints *hints = current_hints();
    __u64 registers = registers_of(bpf_get_current_task());

    if (!walker || !hints)
        return PYTHON_STOP;
    enum python_step step = read_interpreter(&walker->walk);

    *hints = walker->walk.hints;
    if (walker->walk.part.last_holder)
        walker->walk.part.last_holder_tid =
            tid_at(&walker->walk, walker->walk.part.last_holder, own_tid);
    if (call_in(registers) == NR_FUTEX)
        walker->walk.part.futex = read_argument(registers, 1);
    return step;
}

/*
 * For a snapshot, whose image must have a layout. `owner` is the running program's number. Sets the
 * record's `python_size`, and returns the address of that many bytes.
 */
static __always_inline __u64 walk_python(__u32 owner, const struct image_entry *image,
                                         struct snapshot_record *snapshot)
{
    struct python_walker *walker = walker_of(owner);
    struct process_entry *process = process_at(image->process);

    if (!walker || !process || !image->python.runtime)
        return 0;
    bpf_probe_read_kernel(&walker->walk.layout, sizeof(image->python), &image->python);
    walker->walk.thread_pointer = snapshot->thread_pointer;
    walker->salt = mixed(mixed(0, IMAGE_ID(image->process, image->exec_id)), image->python_epoch);
    walker->shard = process->shard;
    walker->record.header = snapshot->image.header;
    walker->record.header.kind = RECORD_INTERPRETER;
    walker->record.exec_id = image->exec_id;
    if (python_begin(owner) == PYTHON_GO_ON)
        repeat_step(&walker->walk, true);
    if (python_survey(owner, snapshot->own_tid) == PYTHON_GO_ON)
        repeat_step(&walker->walk, false);
    snapshot->python_size = __builtin_offsetof(struct python_part, frames) +
                            walker->walk.part.count * sizeof(struct walked_frame);
    return (__u64)&walker->walk.part;
}
