/* The names and line tables of code objects, by fingerprint. A process shares them with its forks.
 */
#pragma once

#include "bpf/python.h"
#include "lib/base/hash_table.h"

struct code {
    uint64_t fingerprint;
    char *name, *file; /* NULL if unknown */
    uint8_t *lines;
    size_t lines_size;
    bool has_all_lines;
    int first_line;
    size_t weight;
    UT_hash_handle hh;
};

/* Some of a string's characters or of a line table's bytes. With no width, it is missing. */
struct code_text_bytes {
    const uint8_t *bytes;
    size_t size, width;
};

struct codes;

struct codes *codes_new(void);
struct codes *codes_share(struct codes *codes);
void codes_release(struct codes *codes);

/* A code lasts until the next trim, and so do its names. */
struct code *codes_find(struct codes *codes, uint64_t fingerprint);
/* Adds to what is known of it. */
struct code *codes_learn(struct codes *codes, uint64_t fingerprint, int first_line,
                         const struct code_text_bytes texts[CODE_TEXTS], bool has_all_lines);
/* The same from a code_record, unless it is malformed. */
void codes_learn_record(struct codes *codes, const void *bytes, size_t size);
/* Forgets the oldest, down to the limit. */
void codes_trim(struct codes *codes);
