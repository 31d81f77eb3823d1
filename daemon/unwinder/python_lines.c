#include "python_lines.h"

#include <limits.h>

#define NO_LINE_STEP (-128) /* in 3.10 */

/* Kinds of entry from 3.11 on. Those below the first stay on the line. */
enum { ONE_LINE_0 = 10, ONE_LINE_2 = 12, NO_COLUMNS = 13, LONG_FORM = 14 };

/* Pairs of steps, in bytes and lines, to where a line starts. The last line has no end. */
static int64_t line_by_starts(const struct line_table *table, int64_t offset)
{
    int64_t line = table->first_line;

    for (size_t at = 0; at + 1 < table->size; at += 2) {
        if ((offset -= table->bytes[at]) < 0)
            return line;
        line += (int8_t)table->bytes[at + 1];
    }
    return table->is_whole ? line : 0;
}

/* Pairs of a range's length in bytes, and the step to its line. */
static int64_t line_by_ranges(const struct line_table *table, int64_t offset)
{
    int64_t line = table->first_line;

    for (size_t at = 0; at + 1 < table->size; at += 2) {
        int step = (table->bytes[at + 1] ^ 0x80) - 0x80; /* a signed byte */

        line += step == NO_LINE_STEP ? 0 : step;
        if ((offset -= table->bytes[at]) < 0)
            return line;
    }
    return 0;
}

/* Six bits to a byte, lowest first, and the lowest of all is the sign. False if it has no end. */
static bool add_varint(const struct line_table *table, size_t at, int64_t *line)
{
    uint64_t value = 0;

    for (int shift = 0; at < table->size && shift < 36; at++, shift += 6) {
        value |= (uint64_t)(table->bytes[at] & 63) << shift;
        if (!(table->bytes[at] & 64)) {
            *line += value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
            return true;
        }
    }
    return false;
}

/* Only an entry's first byte has its top bit set, so the columns need no decoding. */
static int64_t line_by_locations(const struct line_table *table, int64_t offset)
{
    int64_t line = table->first_line;

    for (size_t at = 0; at < table->size; at++) {
        int head = table->bytes[at], kind = head >> 3 & 15;

        if (!(head & 128))
            continue;
        if (kind >= ONE_LINE_0 && kind <= ONE_LINE_2)
            line += kind - ONE_LINE_0;
        else if ((kind == NO_COLUMNS || kind == LONG_FORM) && !add_varint(table, at + 1, &line))
            return 0;
        if ((offset -= 2 * (int64_t)((head & 7) + 1)) < 0)
            return line;
    }
    return 0;
}

int python_line(const struct line_table *table, int64_t offset)
{
    int64_t line = offset < 0           ? table->first_line
                   : table->minor == 9  ? line_by_starts(table, offset)
                   : table->minor == 10 ? line_by_ranges(table, offset)
                                        : line_by_locations(table, offset);

    return line > 0 && line <= INT_MAX ? (int)line : 0;
}
