/* Which characters past ASCII may reach a terminal. The programs and the library must agree. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The length of the well-formed sequence at `text`, which begins past ASCII; or 0. */
static inline size_t dft_sequence_length(const unsigned char *text, size_t available)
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
static inline bool dft_is_unsafe(const unsigned char *sequence, size_t length)
{
    static const struct {
        uint32_t first, last;
    } unsafe[] = {
        {0x80, 0x9f},     {0xad, 0xad},     {0x61c, 0x61c},     {0x180e, 0x180e},
        {0x200b, 0x200b}, {0x200e, 0x200f}, {0x2028, 0x202e},   {0x2060, 0x206f},
        {0xfeff, 0xfeff}, {0xfff9, 0xfffb}, {0xe0000, 0xe007f},
    };
    uint32_t code = sequence[0] & (0x7f >> length);

    for (size_t i = 1; i < length; i++)
        code = code << 6 | (sequence[i] & 0x3f);
    for (size_t i = 0; i < sizeof(unsafe) / sizeof(*unsafe); i++)
        if (code >= unsafe[i].first && code <= unsafe[i].last)
            return true;
    return false;
}
