#include "text.h"

#define REPLACEMENT "\xef\xbf\xbd"

/* The length of the well-formed sequence at `text`, which begins past ASCII; or 0. */
static size_t sequence_length(const unsigned char *text, size_t available)
{
    unsigned char lead = text[0];
    size_t length = lead < 0xc2 ? 0 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : lead < 0xf5 ? 4 : 0;
    /* These bounds rule out overlong forms, surrogates and anything past U+10FFFF. */
    unsigned char low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    unsigned char high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;

    if (!length || length > available || text[1] < low || text[1] > high)
        return 0;
    for (size_t i = 2; i < length; i++)
        if ((text[i] & 0xc0) != 0x80)
            return 0;
    return length;
}

/*
 * What a terminal obeys, what reorders or breaks a line, and what is invisible. The joiners U+200C
 * and U+200D stay, since Persian and Indic words need them. dftracer-inspect has the same list.
 */
static const struct {
    uint32_t first, last;
} unsafe[] = {
    {0x80, 0x9f},     {0xad, 0xad},     {0x61c, 0x61c},     {0x180e, 0x180e},
    {0x200b, 0x200b}, {0x200e, 0x200f}, {0x2028, 0x202e},   {0x2060, 0x206f},
    {0xfeff, 0xfeff}, {0xfff9, 0xfffb}, {0xe0000, 0xe007f},
};

static bool is_unsafe(const unsigned char *sequence, size_t length)
{
    uint32_t code = sequence[0] & (0x7f >> length);

    for (size_t i = 1; i < length; i++)
        code = code << 6 | (sequence[i] & 0x3f);
    for (size_t i = 0; i < ARRAY_SIZE(unsafe); i++)
        if (code >= unsafe[i].first && code <= unsafe[i].last)
            return true;
    return false;
}

static char *put_byte(char *out, const char *prefix, unsigned char byte)
{
    out = stpcpy(out, prefix);
    *out++ = "0123456789abcdef"[byte >> 4];
    *out++ = "0123456789abcdef"[byte & 15];
    return out;
}

enum medium { FOR_JSON, FOR_UTF8, FOR_TERMINAL };

static inline char *escape(char *out, const char *text, size_t length, enum medium medium)
{
    const unsigned char *in = (const unsigned char *)text, *end = in + length;

    while (in < end) {
        if (*in < 0x80) {
            if (medium == FOR_JSON && (*in == '"' || *in == '\\'))
                *out++ = '\\';
            if (medium != FOR_UTF8 && (*in < 0x20 || *in == 0x7f))
                out = put_byte(out, medium == FOR_JSON ? "\\u00" : "\\x", *in++);
            else
                *out++ = *in++;
            continue;
        }
        size_t size = sequence_length(in, end - in);
        bool reserved = medium == FOR_TERMINAL ? size && is_unsafe(in, size)
                                               : size == 3 && memcmp(in, REPLACEMENT, 3) == 0;

        if (size && !reserved) {
            out = mempcpy(out, in, size);
            in += size;
        } else {
            out = put_byte(out, medium == FOR_TERMINAL ? "\\x" : REPLACEMENT, *in++);
        }
    }
    return out;
}

char *put_json_text(char *out, const char *text, size_t length)
{
    return escape(out, text, length, FOR_JSON);
}

static char *escaped_copy(const char *text, enum medium medium)
{
    size_t length = strlen(text);
    char *copy = must(malloc(length * ESCAPE_GROWTH + 1));

    *escape(copy, text, length, medium) = '\0';
    return copy;
}

char *valid_utf8(const char *text)
{
    return escaped_copy(text, FOR_UTF8);
}

char *printable(const char *text)
{
    return escaped_copy(text, FOR_TERMINAL);
}
