/* A program's strings, cut to their limits. */
#ifndef DFT_TEXT_H
#define DFT_TEXT_H

#include <stdbool.h>
#include <string.h>

/* Past these, a string is cut, and the event is marked truncated. */
#define DFT_NAME_MAX 4096   /* bytes of a name, a category or a key */
#define DFT_VALUE_MAX 16384 /* bytes of a string tag or a metadata value */

struct dft_text {
    const char *bytes;
    size_t length;
};

/* Cuts between UTF-8 characters. NULL is the empty string. */
static inline struct dft_text dft_limit_text(const char *string, size_t limit, bool *truncated)
{
    struct dft_text text = {string ?: "", 0};

    text.length = strnlen(text.bytes, limit + 1);
    if (text.length > limit) {
        text.length = limit;
        while (text.length + 3 > limit && text.length && (text.bytes[text.length] & 0xc0) == 0x80)
            text.length--;
        *truncated = true;
    }
    return text;
}

static inline char *dft_put_text(char *at, struct dft_text text)
{
    at = mempcpy(at, text.bytes, text.length);
    *at = '\0';
    return at + 1;
}

#endif
