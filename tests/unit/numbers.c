/* The hand-written number formatting, against printf and strtod; and values as people type them. */
#include "check.h"
#include "daemon/pfw/json.h"
#include "lib/base/values.h"

#include <math.h>

static void check_integer(uint64_t number)
{
    static struct slow_number last;
    char ours[32], theirs[32];

    *put_unsigned(ours, number) = '\0';
    sprintf(theirs, "%lu", number);
    CHECK_TEXT(ours, theirs);
    for (int again = 0; again < 2; again++) {
        *put_slow_number(ours, &last, number) = '\0';
        CHECK_TEXT(ours, theirs);
    }
    *put_signed(ours, number) = '\0';
    sprintf(theirs, "%ld", (int64_t)number);
    CHECK_TEXT(ours, theirs);
    *put_hash(ours, number) = '\0';
    sprintf(theirs, "%016lx", number);
    CHECK_TEXT(ours, theirs);
}

static void check_double(double number)
{
    char text[64];

    *put_double(text, number) = '\0';
    if (isfinite(number))
        CHECK(strtod(text, NULL) == number && strpbrk(text, ".e"), "%s\n", text);
    else
        CHECK(text[0] == '"', "%s\n", text);
}

static void check_typed_values(void)
{
    static const struct {
        int (*parse)(const char *, uint64_t *);
        const char *text;
        int64_t value; /* -1: refused */
    } cases[] = {
        {parse_size, "4096", 4096},
        {parse_size, " 64k\r", 65536},
        {parse_size, "1.5 GiB", 3 << 29},
        {parse_size, "2MB", 2 << 20},
        {parse_size, "", -1},
        {parse_size, "-1", -1},
        {parse_size, "1,5G", -1},
        {parse_size, "1.2.3", -1},
        {parse_size, "1 k kb", -1},
        {parse_size, "9999999999T", -1},
        {parse_size, "0x10", -1},
        {parse_size, "1e3", -1},
        {parse_duration, "2", 2000000000},
        {parse_duration, "0.1", 100000000},
        {parse_duration, "500MS", 500000000},
        {parse_duration, "5m", 300000000000},
        {parse_duration, "s", -1},
        {parse_duration, "1:30", -1},
        {parse_count, "12 ", 12},
        {parse_count, "1.0", -1},
        {parse_count, "12k", -1},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        uint64_t value = -1;
        int result = cases[i].parse(cases[i].text, &value);

        CHECK((int64_t)value == cases[i].value && !result == (cases[i].value >= 0), "%s\n",
              cases[i].text);
    }
}

int main(void)
{
    for (uint64_t power = 1, digits = 0; digits < 20; power *= 10, digits++)
        for (int near = -1; near <= 1; near++)
            check_integer(power + near);
    check_integer(1ull << 63);
    check_integer(UINT64_MAX);
    for (int i = 0; i < 100000; i++) {
        uint64_t bits = random_bits();
        double number;

        check_integer(bits >> i % 64);
        check_double(*(double *)memcpy(&number, &bits, sizeof(bits)));
        check_double(i);
    }
    check_typed_values();
    return 0;
}
