/* What the unwinder tells the kernel's walker of a CPython interpreter. */
#pragma once

#include "sizes.h"

#define PYTHON_PART_MAX 4096 /* of a snapshot */

/* It comes from the unwinder, so the walker trusts none of it. */
struct python_layout {
    __u64 runtime; /* the address of _PyRuntime, or 0 if there is no interpreter to walk */
};
