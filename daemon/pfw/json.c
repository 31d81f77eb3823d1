#include "json.h"

#include <endian.h>
#include <math.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

char *put_double(char *out, double number)
{
    if (!isfinite(number)) /* JSON has no such numbers */
        return put_string(out, isnan(number) ? "nan" : number > 0 ? "inf" : "-inf");
    int length = sprintf(out, "%.15g", number);

    if (strtod(out, NULL) != number)
        length = sprintf(out, "%.17g", number);
    return strpbrk(out, ".e") ? out + length : PUT(out + length, ".0");
}

static char *put_half_hash(char *out, uint32_t half)
{
    const uint64_t ones = 0x0101010101010101;
    uint64_t digits = half; /* is spread out, a digit to a byte */

    digits = (digits | digits << 16) & 0x0000ffff0000ffff;
    digits = (digits | digits << 8) & 0x00ff00ff00ff00ff;
    digits = (digits | digits << 4) & 15 * ones;
    digits += '0' * ones + ((digits + 6 * ones) >> 4 & ones) * ('a' - '9' - 1);
    digits = htobe64(digits);
    return mempcpy(out, &digits, sizeof(digits));
}

char *put_hash(char *out, uint64_t hash)
{
    return put_half_hash(put_half_hash(out, hash >> 32), hash);
}

char *put_string(char *out, const char *text)
{
    return PUT(put_json_text(PUT(out, "\""), text, strlen(text)), "\"");
}

char *put_key(char *out, const char *key)
{
    return PUT(stpcpy(PUT(out, ",\""), key), "\":");
}

char *put_number_arg(char *out, const char *key, int64_t number)
{
    return put_signed(put_key(out, key), number);
}

char *put_string_arg(char *out, const char *key, const char *text)
{
    return put_string(put_key(out, key), text);
}

char *put_hash_arg(char *out, const char *key, uint64_t hash)
{
    return PUT(put_hash(PUT(put_key(out, key), "\""), hash), "\"");
}

uint64_t hash_text(const char *text, size_t length)
{
    return XXH3_64bits(text, length);
}
