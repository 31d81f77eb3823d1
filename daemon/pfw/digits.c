#include "digits.h"

#define TEN(tens) \
    tens "0" tens "1" tens "2" tens "3" tens "4" tens "5" tens "6" tens "7" tens "8" tens "9"

const char digit_pairs[] =
    TEN("0") TEN("1") TEN("2") TEN("3") TEN("4") TEN("5") TEN("6") TEN("7") TEN("8") TEN("9");

static inline char *put_up_to_four_digits(char *out, uint32_t number)
{
    if (number >= 1000)
        return put_four_digits(out, number);
    if (number >= 100) {
        *out++ = '0' + number / 100;
        number %= 100;
    } else if (number < 10) {
        *out = '0' + number;
        return out + 1;
    }
    memcpy(out, digit_pairs + number * 2, 2);
    return out + 2;
}

char *put_any_unsigned(char *out, uint64_t number)
{
    if (number < 10000)
        return put_up_to_four_digits(out, number);
    uint32_t low = number % 100000000;

    if (number < 100000000)
        out = put_up_to_four_digits(out, low / 10000);
    else
        out = put_four_digits(put_any_unsigned(out, number / 100000000), low / 10000);
    return put_four_digits(out, low % 10000);
}
