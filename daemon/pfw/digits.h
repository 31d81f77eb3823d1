/* Decimal numbers at a cursor. A line has nine of them, so the short ways are inline. */
#pragma once

#include "lib/base/basics.h"

extern const char digit_pairs[];

static inline char *put_four_digits(char *out, uint32_t number)
{
    memcpy(out, digit_pairs + number / 100 * 2, 2);
    memcpy(out + 2, digit_pairs + number % 100 * 2, 2);
    return out + 4;
}

char *put_any_unsigned(char *out, uint64_t number);

static inline __attribute__((always_inline)) char *put_unsigned(char *out, uint64_t number)
{
    if (number < 10) {
        *out = '0' + number;
        return out + 1;
    }
    return number - 1000 < 9000 ? put_four_digits(out, number) : put_any_unsigned(out, number);
}

static inline __attribute__((always_inline)) char *put_signed(char *out, int64_t number)
{
    if (number >= 0)
        return put_unsigned(out, number);
    *out = '-';
    return put_any_unsigned(out + 1, -(uint64_t)number);
}

/* Remembers all but the last four digits of a number that changes slowly, such as the time. */
struct slow_number {
    uint64_t head;
    size_t length;
    char text[16];
};

/* It may scribble on 16 bytes. */
static inline char *put_slow_number(char *out, struct slow_number *last, uint64_t number)
{
    uint64_t head = number / 10000;

    if (!head)
        return put_any_unsigned(out, number);
    if (head != last->head) {
        last->head = head;
        last->length = put_any_unsigned(last->text, head) - last->text;
    }
    memcpy(out, last->text, sizeof(last->text));
    return put_four_digits(out + last->length, number % 10000);
}
