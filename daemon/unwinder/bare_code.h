/*
 * Arm's code that comes with no call frame information: the vDSO, which the kernel builds without,
 * and the stubs by which one library calls another. Its instructions tell what the rules would.
 */
#pragma once

#include "rules.h"

struct bare_code {
    struct memory memory; /* of the file, by its own addresses */
    const char *symbol;   /* of the function that the address is in, or NULL */
    uint64_t start, size;
};

/* NULL if they do not. */
struct rules *bare_code_rules(const struct bare_code *code, uint64_t address);
