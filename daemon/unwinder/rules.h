/* Call frame information: how to get from the registers at one address to those of the caller. */
#pragma once

#include "memory.h"
#include "registers.h"

#include <elfutils/libdw.h>

struct rules;

/* NULL if there are none for that address. They are one allocation, and outlast `cfi`. */
struct rules *rules_at(Dwarf_CFI *cfi, uint64_t address);
/* For a function that has made no frame, and has its return address in the link register. */
struct rules *rules_of_leaf(void);
/* For the way back from a handler, with all registers in their order that far up the stack. */
struct rules *rules_of_signal(uint64_t offset);
bool rules_are_of_signal(const struct rules *rules);

enum step { STEP_TAKEN, STEP_WAS_LAST, STEP_FAILED };

enum step rules_step(const struct rules *rules, const struct memory *stack,
                     struct registers *registers);
