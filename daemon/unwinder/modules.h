/* The modules of a process. */
#pragma once

#include "binary.h"
#include "module.h"
#include "protocol.h"

struct module {
    struct mapping mapping;
    struct source *source;
    uint64_t
        retry_ns; /* each process has its own: a file that a parent has lost, a child may have */
};

struct modules {
    struct module *all; /* by address */
    size_t count;
};

/* How a mapping's file is had: whoever links this defines it. NULL if it cannot be. */
struct binary *fetch_binary(const struct mapping *mapping);

void modules_set(struct modules *modules, const struct mapping *mappings, size_t count);
/* Of those that were there when the image had made that many mappings; or NULL. */
struct module *modules_at(const struct modules *modules, uint64_t address, uint32_t mappings);

/* NULL if its file cannot be read. */
struct code_point *module_point(struct module *module, uint64_t address);
const char *module_describe(struct module *module, struct code_point *point);
