#include "fields.h"

const char *format_bytes(char text[FIGURE_SIZE], double bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
    size_t unit = 0;

    for (; bytes >= 1024 && unit + 1 < ARRAY_SIZE(units); unit++)
        bytes /= 1024;
    snprintf(text, FIGURE_SIZE, "%.*f %s", unit > 0, bytes, units[unit]);
    return text;
}

const char *format_count(char text[FIGURE_SIZE], uint64_t count)
{
    char digits[24], *out = text;

    for (int i = 0, length = sprintf(digits, "%lu", count); i < length; i++) {
        if (i && (length - i) % 3 == 0)
            *out++ = ',';
        *out++ = digits[i];
    }
    *out = '\0';
    return text;
}

uint64_t count_in(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

const char *text_in(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key)) ?: "";
}
