#include "ranges.h"

#include "lib/blocks.h"
#include "lib/open_regions.h"
#include "names.h"

#include <dftracer/constants.h>
#include <dftracer/region.h>

#include <stdatomic.h>
#include <string.h>

#define RANGE_COUNT 16384
#define SEARCH_LENGTH 64
#define STACK_COUNT 16
#define DEPTH_MAX 2048 /* so that a thread that never pops leaves room for the others */
#define UNNAMED "(unnamed)"

struct range {
    _Alignas(64) struct range *below;
    uint64_t key;
    const char *category;
    char *name; /* `short_name`, or a block */
    struct dftracer_progress progress;
    uint32_t level;
    uint16_t flags;
    bool muted;
    char short_name[200];
};

/* A range lies a little after the place that its key gives. A started range's state is its key. */
enum { FREE, TAKEN };
static _Atomic uint64_t states[RANGE_COUNT];
static struct range ranges[RANGE_COUNT];

struct stack {
    const void *domain;
    struct range *top;
    uint32_t depth;   /* 0 if any domain may take this stack */
    uint32_t skipped; /* pushes above `top` that found no room */
};

static __thread struct thread {
    struct stack stacks[STACK_COUNT];
    uint64_t serial;
    uint32_t level;
    bool muted;
} this_thread;

uint64_t thread_serial(void)
{
    static _Atomic uint64_t count;

    if (!this_thread.serial)
        this_thread.serial = mix(++count, 0);
    return this_thread.serial;
}

void dftracer_markers_mute(int muted)
{
    this_thread.muted = muted;
}

static uint64_t state_of(uint64_t key)
{
    return mix(key, 0) | 1ULL << 63;
}

static struct range *take_free(uint64_t state)
{
    for (size_t i = 0; i < SEARCH_LENGTH; i++) {
        size_t at = (state + i) % RANGE_COUNT;
        uint64_t expected = FREE;

        if (states[at] == FREE && atomic_compare_exchange_strong(&states[at], &expected, TAKEN))
            return &ranges[at];
    }
    return NULL;
}

static struct range *find_started(uint64_t state)
{
    struct range *latest = NULL;

    for (size_t i = 0; i < SEARCH_LENGTH; i++) {
        size_t at = (state + i) % RANGE_COUNT;

        if (states[at] == state &&
            (!latest || ranges[at].progress.start_ns >= latest->progress.start_ns))
            latest = &ranges[at];
    }
    return latest;
}

static struct range *take_started(uint64_t state)
{
    for (struct range *range; (range = find_started(state));) {
        uint64_t expected = state;

        if (atomic_compare_exchange_strong(&states[range - ranges], &expected, TAKEN))
            return range;
    }
    return NULL;
}

static void set_state(struct range *range, uint64_t state)
{
    atomic_store_explicit(&states[range - ranges], state, memory_order_release);
}

static void copy_name(struct range *range, const char *name)
{
    size_t length = strnlen(name, TEXT_MAX);

    range->name = length < sizeof(range->short_name) ? range->short_name : dft_block_take();
    if (!range->name) {
        range->name = range->short_name;
        range->flags |= DFTRACER_PROBE_TRUNCATED;
        length = sizeof(range->short_name) - 1;
    }
    *(char *)mempcpy(range->name, name, length) = '\0';
}

static void add_tag(struct range *range, const struct tag *tag)
{
    void **state = &range->progress.state;
    int use = tag->is_amount ? MT_VALUE : MT_KEY;

    if (!tag->key || range->muted || !dft_recording())
        return;
    if (tag->type == DFTRACER_TAG_STRING)
        *state = dftracer_tag_string(*state, tag->key, tag->text, use);
    else if (tag->type == DFTRACER_TAG_INT)
        *state = dftracer_tag_int(*state, tag->key, tag->integer, use);
    else
        *state = dftracer_tag_double(*state, tag->key, tag->real, use);
}

static void begin(struct range *range, const struct label *label, bool muted)
{
    range->category = label->category;
    range->level = this_thread.level + 1;
    range->flags = 0;
    range->muted = muted;
    if (muted)
        return;
    copy_name(range, label->name ?: UNNAMED);
    range->progress = dftracer_open(range->name, range->category, range->level);
    for (size_t i = 0; i < sizeof(label->tags) / sizeof(*label->tags); i++)
        add_tag(range, &label->tags[i]);
}

static void write_range(const struct range *range, bool lasted)
{
    uint64_t start_ns = range->progress.start_ns;
    struct dft_event region = {
        .kind = DFTRACER_PROBE_REGION,
        .flags = range->flags,
        .name = range->name,
        .category = range->category,
        .start_ns = start_ns,
        .end_ns = lasted ? dft_now_ns() : start_ns,
        .level = range->level,
    };

    if (region.end_ns)
        dft_region_close(&region, range->progress.state);
}

static void finish(struct range *range, bool lasted)
{
    if (range->muted)
        return;
    if (range->progress.state || dft_recording())
        write_range(range, lasted);
    if (range->name != range->short_name)
        dft_block_return(range->name);
}

static void write_instant(const struct label *label, uint16_t flags)
{
    struct range range;

    begin(&range, label, this_thread.muted);
    range.flags |= flags;
    finish(&range, false);
}

void range_mark(const struct label *label)
{
    write_instant(label, 0);
}

/* With no room to wait for its end, the trace still shows that it began. */
static void give_up(const struct label *label)
{
    write_instant(label, DFTRACER_PROBE_UNFINISHED);
}

static struct stack *stack_of(struct thread *thread, const void *domain)
{
    for (struct stack *stack = thread->stacks; stack < thread->stacks + STACK_COUNT; stack++)
        if (stack->depth && stack->domain == domain)
            return stack;
    return NULL;
}

static struct stack *empty_stack(struct thread *thread)
{
    for (struct stack *stack = thread->stacks; stack < thread->stacks + STACK_COUNT; stack++)
        if (!stack->depth)
            return stack;
    return NULL;
}

/* A signal handler's own pushes and pops may come between any two steps, and leave no change. */
int range_push(const void *domain, const struct label *label, uint64_t key)
{
    struct thread *thread = &this_thread;
    struct stack *stack = stack_of(thread, domain) ?: empty_stack(thread);

    if (!stack) {
        give_up(label);
        return -1;
    }
    int depth = stack->depth++;

    atomic_signal_fence(memory_order_seq_cst);
    stack->domain = domain;
    struct range *range = stack->skipped || depth >= DEPTH_MAX
                              ? NULL
                              : take_free(mix(thread_serial(), thread->level));

    if (!range) {
        stack->skipped++;
        give_up(label);
        return depth;
    }
    begin(range, label, thread->muted);
    range->key = key;
    range->below = stack->top;
    stack->top = range;
    thread->level++;
    return depth;
}

int range_pop(const void *domain)
{
    struct thread *thread = &this_thread;
    struct stack *stack = stack_of(thread, domain);

    if (!stack)
        return -1;
    if (stack->skipped) {
        stack->skipped--;
    } else if (stack->top) {
        struct range *range = stack->top;

        stack->top = range->below;
        thread->level--;
        finish(range, true);
        set_state(range, FREE);
    }
    atomic_signal_fence(memory_order_seq_cst);
    return --stack->depth;
}

void range_start(uint64_t key, const struct label *label)
{
    struct range *range = take_free(state_of(key));

    if (!range) {
        give_up(label);
        return;
    }
    begin(range, label, false);
    set_state(range, state_of(key));
}

static void end_started(uint64_t key, bool lasted)
{
    struct range *range = take_started(state_of(key));

    if (!range)
        return;
    finish(range, lasted);
    set_state(range, FREE);
}

void range_end(uint64_t key)
{
    end_started(key, true);
}

void range_end_as_mark(uint64_t key)
{
    end_started(key, false);
}

bool range_is_open(uint64_t key)
{
    return find_started(state_of(key));
}

void range_tag(const void *domain, uint64_t key, struct tag tag)
{
    struct stack *stack = stack_of(&this_thread, domain);
    struct range *range = stack && (key || !stack->skipped) ? stack->top : NULL;

    while (range && key && range->key != key)
        range = range->below;
    if (range) {
        add_tag(range, &tag);
    } else if (key && (range = take_started(state_of(key)))) {
        add_tag(range, &tag);
        set_state(range, state_of(key));
    }
}
