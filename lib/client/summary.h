/* What a user is told at the start and the end of a recording, on stderr. */
#pragma once

#include "lib/base/failure.h"

#include <jansson.h>

/* "1.5 MiB", "12,345": each fills and returns `text`. */
#define FIGURE_SIZE 32
const char *format_bytes(char text[FIGURE_SIZE], double bytes);
const char *format_count(char text[FIGURE_SIZE], uint64_t count);
#define BYTES(bytes) format_bytes((char[FIGURE_SIZE]){}, bytes)
#define COUNT(count) format_count((char[FIGURE_SIZE]){}, count)

uint64_t count_in(const json_t *object, const char *key);
const char *text_in(const json_t *object, const char *key);

void print_warnings(const struct dft_message *reply);

/* Prints each summary in the reply. Returns false if a trace could not be written whole. */
bool print_summaries(const struct dft_message *reply, bool quiet, bool after_command);
