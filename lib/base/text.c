#include "text.h"

#include "lib/protocol/characters.h"

#define REPLACEMENT "\xef\xbf\xbd"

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
        size_t size = dft_sequence_length(in, end - in);
        bool reserved = medium == FOR_TERMINAL ? size && dft_is_unsafe(in, size)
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

/* Whether all eight bytes are printable ASCII, and none is a quote or a backslash. */
static bool is_plain(uint64_t word)
{
    const uint64_t ones = 0x0101010101010101;
    uint64_t quotes = (word ^ '"' * ones) - ones, backslashes = (word ^ '\\' * ones) - ones;

    return !((word | (word + ones) | (word - ' ' * ones) | quotes | backslashes) & 0x80 * ones);
}

char *put_json_text(char *out, const char *text, size_t length)
{
    for (uint64_t word; length >= sizeof(word); text += sizeof(word), length -= sizeof(word)) {
        memcpy(&word, text, sizeof(word));
        if (!is_plain(word))
            break;
        out = mempcpy(out, &word, sizeof(word));
    }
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

char *raw_bytes(const char *text)
{
    char *raw = copy_string(text), *out = raw;
    const size_t mark = strlen(REPLACEMENT);

    while (*text) {
        if (starts_with(text, REPLACEMENT) && strspn(text + mark, "0123456789abcdef") >= 2) {
            *out++ = strtoul((char[]){text[mark], text[mark + 1], '\0'}, NULL, 16);
            text += mark + 2;
        } else {
            *out++ = *text++;
        }
    }
    *out = '\0';
    return raw;
}

char *printable(const char *text)
{
    return escaped_copy(text, FOR_TERMINAL);
}
