/* Walking a native stack. */
#pragma once

#include "modules.h"

#define NATIVE_FRAMES_MAX 512

struct native_frame {
    struct module *module;
    struct code_point *point; /* NULL if the module cannot be read */
    uint64_t address;         /* within the instruction, which for a caller is its call */
    uint64_t low, high;       /* its part of the stack; empty if unknown */
};

struct native_stack {
    struct native_frame frames[NATIVE_FRAMES_MAX]; /* from the innermost out */
    size_t count;
    bool is_cut;
};

/* What a snapshot has copied of a stack. */
struct stack_copy {
    struct memory memory;
    uint64_t start;
    const char *bytes;
    size_t size;
    uint32_t missing_pages;
};

struct stack_copy stack_copy_of(uint64_t start, const char *bytes, size_t size,
                                uint32_t missing_pages);

/* `mappings` is as for modules_at. */
void native_walk(const struct modules *modules, uint32_t mappings, struct registers registers,
                 const struct memory *memory, struct native_stack *stack);
