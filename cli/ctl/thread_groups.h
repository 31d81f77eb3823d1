/* The threads of `stacks`, for people: those that do the same in the same place are one group. */
#pragma once

#include <jansson.h>
#include <stdio.h>

void print_thread_groups(FILE *out, const json_t *threads);
