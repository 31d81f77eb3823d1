/* Pieces of the tables that `status` and `top` print. */
#pragma once

#include "lib/client/summary.h"

/* "850 ns", "1.5 ms", "12.0 s", "3m05s", "2h10m": fills and returns `text`. */
const char *format_time(char text[FIGURE_SIZE], double seconds);
#define TIME(seconds) format_time((char[FIGURE_SIZE]){}, seconds)

double real_in(const json_t *object, const char *key);

/* Or the number, if it has none. */
char *user_name(uint64_t uid);
/* In ASCII alone, so that no name can hold a terminal's control characters. */
void print_json(FILE *out, const json_t *json);

/* Made safe for a terminal, and with its head cut off if it has over `width` characters. */
char *fitted(const char *text, int width);

/* The calls and waits that are old enough to be stalls, oldest first, each with an `id` added. */
json_t *stalls_of(const json_t *recordings);
/* A heading and up to `rows` of them. */
void print_stalls(FILE *out, const json_t *stalls, size_t rows, int width);

/* Sorts a JSON array, largest first by `key`, then by `second_key`. */
void sort_by(json_t *list, const char *key, const char *second_key);

/* A thread's `regions` as "outer > inner", or an empty text. */
char *regions_in_words(const json_t *thread);
