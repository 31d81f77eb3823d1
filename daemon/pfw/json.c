#include "json.h"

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

char *put_hash(char *out, uint64_t hash)
{
    for (int shift = 60; shift >= 0; shift -= 4)
        *out++ = "0123456789abcdef"[hash >> shift & 15];
    return out;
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
