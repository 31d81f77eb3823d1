/*
 * The program and its loaded libraries, read as the dynamic linker reads them. dlsym cannot say
 * what another module would be bound to, and it would clear the program's dlerror.
 */
#ifndef DFT_WRAPPERS_MODULES_H
#define DFT_WRAPPERS_MODULES_H

#include <link.h>
#include <stdbool.h>

struct module {
    const char *path, *soname;
    uintptr_t base, start, end;
    const Elf64_Phdr *segments;
    size_t segment_count;
    const Elf64_Dyn *dynamic;
    const char *strings;
    const Elf64_Sym *symbols;
    const uint32_t *gnu_hash, *hash;
    const Elf64_Half *versions;
    const Elf64_Verdef *defined_versions;
    const Elf64_Verneed *needed_versions;
};

/* In the order of loading, so the program is first. */
struct modules {
    struct module *all;
    size_t count;
    const struct module *own;
};

/* No module comes or goes during `visit`, and no other visit runs. It must not call dl functions.
 */
void modules_visit(void (*visit)(const struct modules *modules, void *context), void *context);
/* Grows whenever a module is loaded. */
uint64_t modules_loaded_ever(void);

const struct module *module_at(const struct modules *modules, const void *address);
bool module_needs(const struct module *module, const struct module *other);
/* The address of a table in its dynamic section, or the number there; 0 if it has none. */
uintptr_t module_table(const struct module *module, int tag);
uintptr_t module_number(const struct module *module, int tag);

/* What would satisfy a reference of that version, which may be NULL. */
void *module_definition(const struct module *module, const char *name, const char *version);
/* One of its variables, which the linker may have moved into the program. */
void *module_variable(const struct module *module, const struct module *program, const char *name);
/* The symbol by which it may refer to that name, or 0. */
size_t module_reference(const struct module *module, const char *name);
/* NULL if that symbol has none. */
const char *module_version(const struct module *module, size_t symbol);

#endif
