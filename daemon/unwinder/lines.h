/* Source lines and inlined functions, from DWARF. */
#pragma once

#include <elfutils/libdw.h>
#include <stdint.h>

#define INLINED_MAX 32

struct lines;

struct source_line {
    const char *inlined; /* the function's symbol or name; NULL in the first */
    const char *file;    /* NULL if unknown */
    int line;
};

/* NULL if the file has no debug information, which the others take as empty. */
struct lines *lines_open(Elf *elf);
void lines_close(struct lines *lines);
Dwarf_CFI *lines_debug_frame(struct lines *lines);

/* The function's own line, then those of what is inlined there. There is at least one. */
size_t lines_at(struct lines *lines, uint64_t address, struct source_line found[INLINED_MAX]);
