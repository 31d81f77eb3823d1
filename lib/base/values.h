/* Values as people type them: any letter case, with space around. A parser returns 0 or -EINVAL. */
#pragma once

#include "basics.h"
#include "lib/protocol/message.h"

/* Strips white space, a CR included, in place. */
char *trim(char *text);

int parse_bool(const char *text, bool *value);      /* 1, true, yes, on, and their opposites */
int parse_count(const char *text, uint64_t *value); /* digits */
int parse_size(const char *text, uint64_t *bytes);  /* 4096, 64K, 1.5GiB: powers of 1024 */
int parse_duration(const char *text, uint64_t *ns); /* 2.5 (seconds), 100ms, 5m, 12h, 7d */

/* A number that one of our own programs put in a message. */
static inline uint64_t number_or(const struct dft_message *message, const char *key,
                                 uint64_t otherwise)
{
    const char *text = dft_message_get(message, key);

    return text ? strtoull(text, NULL, 10) : otherwise;
}
