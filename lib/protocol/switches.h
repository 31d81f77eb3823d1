/* How a setting's on and off may be spelled. The programs and the library must agree. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <string.h>

#define DFT_SPACE " \t\n\v\f\r"

/* In any letter case, with space around. Returns 0 or -EINVAL. */
static inline int dft_parse_switch(const char *text, bool *on)
{
    static const char *const spellings[][2] = {
        {"0", "1"}, {"false", "true"}, {"no", "yes"}, {"n", "y"}, {"off", "on"},
    };
    const char *word = text + strspn(text, DFT_SPACE);
    size_t length = strcspn(word, DFT_SPACE);

    if (word[length + strspn(word + length, DFT_SPACE)])
        return -EINVAL;
    for (size_t i = 0; i < sizeof(spellings) / sizeof(*spellings); i++) {
        for (int value = 0; value <= 1; value++) {
            if (strlen(spellings[i][value]) == length &&
                strncasecmp(word, spellings[i][value], length) == 0) {
                *on = value;
                return 0;
            }
        }
    }
    return -EINVAL;
}
