/* A thread's native and Python frames as one text. */
#pragma once

#include "native.h"
#include "python.h"

/*
 * `python` is NULL in a process with no interpreter. The text lasts until the next call. If it
 * would pass STACK_TEXT_MAX, it loses its outer frames and `is_cut` is set.
 */
const char *merge_stacks(const struct native_stack *native, const struct python *python,
                         const struct python_stack *frames, bool *is_cut);
