#include "modules.h"

#include <stdlib.h>
#include <string.h>

#define VERSION_IS_HIDDEN 0x8000
#define AT(record, offset) ((const void *)((const char *)(record) + (offset)))

uintptr_t module_number(const struct module *module, int tag)
{
    for (const Elf64_Dyn *entry = module->dynamic; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

/* The dynamic linker has added the base to some of these. */
uintptr_t module_table(const struct module *module, int tag)
{
    uintptr_t address = module_number(module, tag);

    return address && address < module->base ? address + module->base : address;
}

static struct module read_module(const struct dl_phdr_info *info)
{
    struct module module = {.path = info->dlpi_name ?: "",
                            .base = info->dlpi_addr,
                            .start = UINTPTR_MAX,
                            .segments = info->dlpi_phdr,
                            .segment_count = info->dlpi_phnum};

    for (size_t i = 0; i < module.segment_count; i++) {
        const Elf64_Phdr *segment = &module.segments[i];
        uintptr_t start = module.base + segment->p_vaddr;

        if (segment->p_type == PT_DYNAMIC)
            module.dynamic = (const void *)start;
        if (segment->p_type == PT_LOAD && start < module.start)
            module.start = start;
        if (segment->p_type == PT_LOAD && start + segment->p_memsz > module.end)
            module.end = start + segment->p_memsz;
    }
    module.strings = (const void *)module_table(&module, DT_STRTAB);
    module.symbols = (const void *)module_table(&module, DT_SYMTAB);
    module.gnu_hash = (const void *)module_table(&module, DT_GNU_HASH);
    module.hash = (const void *)module_table(&module, DT_HASH);
    module.versions = (const void *)module_table(&module, DT_VERSYM);
    module.defined_versions = (const void *)module_table(&module, DT_VERDEF);
    module.needed_versions = (const void *)module_table(&module, DT_VERNEED);
    module.soname = module.strings ? module.strings + module_number(&module, DT_SONAME) : "";
    return module;
}

static int add_module(struct dl_phdr_info *info, size_t size, void *list)
{
    struct modules *modules = list;

    (void)size;
    if (modules->all)
        modules->all[modules->count] = read_module(info);
    modules->count++;
    return 0;
}

struct visit {
    void (*visit)(const struct modules *modules, void *context);
    void *context;
};

/* dl_iterate_phdr holds the lock of the list while it calls this, and may be called again. */
static int visit_all(struct dl_phdr_info *info, size_t size, void *argument)
{
    const struct visit *visit = argument;
    struct modules modules = {};

    (void)info, (void)size;
    dl_iterate_phdr(add_module, &modules);
    modules = (struct modules){.all = calloc(modules.count + 1, sizeof(struct module))};
    if (!modules.all)
        return 1;
    dl_iterate_phdr(add_module, &modules);
    modules.own = module_at(&modules, (const void *)modules_visit);
    if (modules.own)
        visit->visit(&modules, visit->context);
    free(modules.all);
    return 1;
}

void modules_visit(void (*visit)(const struct modules *modules, void *context), void *context)
{
    dl_iterate_phdr(visit_all, &(struct visit){visit, context});
}

static int read_loads(struct dl_phdr_info *info, size_t size, void *loads)
{
    (void)size;
    *(uint64_t *)loads = info->dlpi_adds;
    return 1;
}

uint64_t modules_loaded_ever(void)
{
    uint64_t loads = 0;

    dl_iterate_phdr(read_loads, &loads);
    return loads;
}

const struct module *module_at(const struct modules *modules, const void *address)
{
    for (const struct module *module = modules->all; module < modules->all + modules->count;
         module++)
        if ((uintptr_t)address >= module->start && (uintptr_t)address < module->end)
            return module;
    return NULL;
}

bool module_needs(const struct module *module, const struct module *other)
{
    for (const Elf64_Dyn *entry = module->dynamic; entry && entry->d_tag != DT_NULL; entry++) {
        const char *name = entry->d_tag == DT_NEEDED ? module->strings + entry->d_un.d_val : "";

        if (*name &&
            (!strcmp(name, other->soname) || !strcmp(basename(name), basename(other->path))))
            return true;
    }
    return false;
}

const char *module_version(const struct module *module, size_t symbol)
{
    unsigned index = module->versions ? module->versions[symbol] & ~VERSION_IS_HIDDEN : 0;

    if (index <= VER_NDX_GLOBAL)
        return NULL;
    for (const Elf64_Verdef *defined = module->defined_versions; defined;
         defined = defined->vd_next ? AT(defined, defined->vd_next) : NULL)
        if (defined->vd_ndx == index)
            return module->strings +
                   ((const Elf64_Verdaux *)AT(defined, defined->vd_aux))->vda_name;
    for (const Elf64_Verneed *file = module->needed_versions; file;
         file = file->vn_next ? AT(file, file->vn_next) : NULL)
        for (const Elf64_Vernaux *needed = AT(file, file->vn_aux); needed;
             needed = needed->vna_next ? AT(needed, needed->vna_next) : NULL)
            if ((needed->vna_other & ~VERSION_IS_HIDDEN) == index)
                return module->strings + needed->vna_name;
    return NULL;
}

static bool is_named(const struct module *module, size_t symbol, const char *name)
{
    return !strcmp(module->strings + module->symbols[symbol].st_name, name);
}

static size_t first_hashed(const struct module *module)
{
    return module->gnu_hash ? module->gnu_hash[1] : module->hash ? module->hash[1] : 0;
}

/* The next symbol of that name, or 0. GNU's hash table leaves out most undefined ones. */
static size_t next_named(const struct module *module, const char *name, size_t after,
                         bool only_hashed)
{
    const uint32_t *table = module->gnu_hash;
    uint32_t hash = 5381;

    for (size_t symbol = after + 1; !(table && only_hashed) && symbol < first_hashed(module);
         symbol++)
        if (is_named(module, symbol, name))
            return symbol;
    if (!table || !table[0])
        return 0;
    for (const unsigned char *letter = (const void *)name; *letter; letter++)
        hash = hash * 33 + *letter;

    const uint32_t *buckets = table + 4 + 2 * table[2], *chain = buckets + table[0];

    for (size_t symbol = buckets[hash % table[0]]; symbol; symbol++) {
        if (symbol > after && is_named(module, symbol, name))
            return symbol;
        if (chain[symbol - table[1]] & 1)
            break;
    }
    return 0;
}

void *module_definition(const struct module *module, const char *name, const char *version)
{
    for (size_t index = 0; (index = next_named(module, name, index, true));) {
        const Elf64_Sym *symbol = &module->symbols[index];
        const char *own = module_version(module, index);
        bool is_hidden = module->versions && (module->versions[index] & VERSION_IS_HIDDEN);
        void *address = (void *)(module->base + symbol->st_value);

        if (symbol->st_shndx == SHN_UNDEF || (version && own ? strcmp(own, version) : is_hidden))
            continue;
        return ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC ? ((void *(*)(void))address)()
                                                               : address;
    }
    return NULL;
}

void *module_variable(const struct module *module, const struct module *program, const char *name)
{
    size_t own = next_named(module, name, 0, true);

    return own ? module_definition(program, name, module_version(module, own))
                     ?: module_definition(module, name, NULL)
               : NULL;
}

size_t module_reference(const struct module *module, const char *name)
{
    return next_named(module, name, 0, false);
}
