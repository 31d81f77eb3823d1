#include "native.h"

#define SIGNALS_MAX 8

static bool read_copy(const struct memory *memory, uint64_t address, void *buffer, size_t size)
{
    const struct stack_copy *copy = (const struct stack_copy *)memory;
    uint64_t at = address - copy->start, in_pages = at + copy->start % STACK_PAGE;

    if (at > copy->size || size > copy->size - at)
        return false;
    for (uint64_t page = in_pages / STACK_PAGE; page * STACK_PAGE < in_pages + size; page++)
        if (page >= STACK_PAGES || (copy->missing_pages >> page & 1))
            return false;
    memcpy(buffer, copy->bytes + at, size);
    return true;
}

struct stack_copy stack_copy_of(uint64_t start, const char *bytes, size_t size,
                                uint32_t missing_pages)
{
    return (struct stack_copy){{read_copy}, start, bytes, size, missing_pages};
}

/* A return address follows a call, unless the kernel put it there. Any other is corrupt. */
static bool may_return_to(const struct code_point *point)
{
    return !point || point->ends_call || rules_are_of_signal(point->rules);
}

void native_walk(const struct modules *modules, uint32_t mappings, struct registers registers,
                 const struct memory *memory, struct native_stack *stack)
{
    bool was_interrupted = true;
    int signals = 0;

    stack->count = 0;
    stack->is_cut = true;
    while (stack->count < NATIVE_FRAMES_MAX) {
        uint64_t address = registers.values[REGISTER_PC] - !was_interrupted;
        uint64_t low = registers.values[REGISTER_SP];
        struct module *module = modules_at(modules, address, mappings);
        struct code_point *point = module ? module_point(module, address) : NULL;

        if (!module || (!was_interrupted && !may_return_to(point)))
            return;
        struct native_frame *frame = &stack->frames[stack->count];
        bool is_signal = point && rules_are_of_signal(point->rules);

        *frame = (struct native_frame){module, point, address, low, low};
        stack->count += !is_signal; /* no function, but the kernel's way back from a handler */
        /* The _start of an old libc has no rules to say that it is the last. */
        if (point && !point->rules && point->is_entry && module_is_executable(module))
            stack->is_cut = false;
        if (!point || !point->rules || (signals += is_signal) > SIGNALS_MAX)
            return;
        enum step step = rules_step(point->rules, memory, &registers);
        uint64_t high = registers.values[REGISTER_SP];

        stack->is_cut = step != STEP_WAS_LAST;
        /* Only a signal leads to another stack, and only a leaf may have no frame. */
        if (step != STEP_TAKEN || (!is_signal && high < low + !was_interrupted))
            return;
        frame->high = high;
        was_interrupted = is_signal;
    }
}
