/* An executable or library, as one process has it mapped. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct module;

/* The last component of its path. Only these three can be had without opening the file. */
const char *module_name(const struct module *module);
bool module_is_executable(const struct module *module);
/* Of its code. */
void module_span(const struct module *module, uint64_t *start, uint64_t *end);

/* Where a symbol that it defines lies in the process, or 0. `size` may be NULL. */
uint64_t module_symbol(struct module *module, const char *name, uint64_t *size);
/* Reads what its file holds for an address of the process, even one that has exited. */
bool module_read(struct module *module, uint64_t address, void *buffer, size_t size);
