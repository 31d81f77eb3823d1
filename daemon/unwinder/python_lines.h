/* CPython's tables from instructions to lines, which have had three formats. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct line_table {
    int minor; /* of Python 3 */
    int first_line;
    const uint8_t *bytes;
    size_t size;
    bool is_whole;
};

/*
 * The line of the instruction `offset` bytes into the bytecode, or 0 if the table ends before it.
 * An instruction that the compiler added has no line, and gets the line before it.
 */
int python_line(const struct line_table *table, int64_t offset);
