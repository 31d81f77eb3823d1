/* Writing JSON at a cursor, with no printf and no checks: the caller has reserved the room. */
#pragma once

#include "digits.h"
#include "lib/base/text.h"

#define PUT(out, literal) ((char *)mempcpy(out, literal, sizeof(literal) - 1))

#define HASH_DIGITS 16

char *put_double(char *out, double number);
char *put_hash(char *out, uint64_t hash); /* without quotes */
char *put_string(char *out, const char *text);

/* Each writes a comma, the key, which needs no escaping, and the value. */
char *put_key(char *out, const char *key);
char *put_number_arg(char *out, const char *key, int64_t number);
char *put_string_arg(char *out, const char *key, const char *text);
char *put_hash_arg(char *out, const char *key, uint64_t hash);

uint64_t hash_text(const char *text, size_t length);
