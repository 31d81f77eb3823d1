/* Reading the fields of a daemon's JSON, and putting its numbers for people. */
#pragma once

#include "lib/base/basics.h"

#include <jansson.h>

/* "1.5 MiB", "12,345": each fills and returns `text`. */
#define FIGURE_SIZE 32
const char *format_bytes(char text[FIGURE_SIZE], double bytes);
const char *format_count(char text[FIGURE_SIZE], uint64_t count);
#define BYTES(bytes) format_bytes((char[FIGURE_SIZE]){}, bytes)
#define COUNT(count) format_count((char[FIGURE_SIZE]){}, count)

uint64_t count_in(const json_t *object, const char *key);
const char *text_in(const json_t *object, const char *key);
