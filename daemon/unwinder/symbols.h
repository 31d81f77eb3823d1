/* A symbol table of an ELF file. */
#pragma once

#include <libelf.h>
#include <stdint.h>

struct symbols;

/* `type` is SHT_SYMTAB or SHT_DYNSYM. NULL if there is none, which the others take as empty. */
struct symbols *symbols_open(Elf *elf, unsigned type);
void symbols_close(struct symbols *symbols);

/* The function whose extent holds the address, or NULL. */
const char *symbols_function_at(struct symbols *symbols, uint64_t address);
const Elf64_Sym *symbols_find(const struct symbols *symbols, const char *name);
