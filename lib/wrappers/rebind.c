#include "rebind.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __x86_64__
#define IS_IMPORT(type) ((type) == R_X86_64_JUMP_SLOT || (type) == R_X86_64_GLOB_DAT)
#else
#define IS_IMPORT(type) ((type) == R_AARCH64_JUMP_SLOT || (type) == R_AARCH64_GLOB_DAT)
#endif

struct rebinding {
    const struct modules *modules;
    rebinder *choose;
    void *context;
};

static bool is_within(const struct module *module, uintptr_t address)
{
    return address >= module->start && address < module->end;
}

/* As the dynamic linker rounds it. */
static bool is_read_only(const struct module *module, uintptr_t page, uintptr_t page_size)
{
    for (size_t i = 0; i < module->segment_count; i++) {
        const Elf64_Phdr *segment = &module->segments[i];
        uintptr_t start = module->base + segment->p_vaddr;

        if (segment->p_type == PT_GNU_RELRO && page >= (start & -page_size) &&
            page < ((start + segment->p_memsz) & -page_size))
            return true;
    }
    return false;
}

static void store(const struct module *module, uintptr_t *slot, uintptr_t value)
{
    uintptr_t page_size = getpagesize(), page = (uintptr_t)slot & -page_size;
    bool is_protected = is_read_only(module, page, page_size);

    if (is_protected && mprotect((void *)page, page_size, PROT_READ | PROT_WRITE))
        return;
    __atomic_store_n(slot, value, __ATOMIC_RELEASE);
    if (is_protected)
        mprotect((void *)page, page_size, PROT_READ);
}

/* One that is bound lazily leads back into its own module until its first call. */
static bool leads_to_us(const struct modules *modules, const struct module *module,
                        const char *name, uintptr_t target)
{
    if (!is_within(module, target))
        return is_within(modules->own, target);
    for (const struct module *earlier = modules->all; earlier < modules->own; earlier++)
        if (module_definition(earlier, name, NULL))
            return false;
    return !module_definition(module, name, NULL);
}

static void rebind_table(const struct rebinding *rebinding, const struct module *module,
                         const Elf64_Rela *table, size_t first, size_t size)
{
    for (size_t i = first; table && i < size / sizeof(*table); i++) {
        if (!IS_IMPORT(ELF64_R_TYPE(table[i].r_info)))
            continue;
        const char *name = module->strings + module->symbols[ELF64_R_SYM(table[i].r_info)].st_name;
        uintptr_t *slot = (uintptr_t *)(module->base + table[i].r_offset);

        for (unsigned symbol = 0; symbol < wrapped_layer.symbol_count; symbol++) {
            const char *wrapped = wrapped_layer.symbols[symbol].name;

            if (*name != *wrapped)
                break; /* they all begin alike */
            if (strcmp(name, wrapped) || !leads_to_us(rebinding->modules, module, name, *slot))
                continue;
            any_function *wrapper = rebinding->choose(module, symbol, rebinding->context);

            if (wrapper && *slot != (uintptr_t)wrapper)
                store(module, slot, (uintptr_t)wrapper);
        }
    }
}

void rebind_imports(const struct modules *modules, rebinder *choose, void *context)
{
    const struct rebinding rebinding = {modules, choose, context};

    for (const struct module *module = modules->own + 1; module < modules->all + modules->count;
         module++) {
        rebind_table(&rebinding, module, (const void *)module_table(module, DT_JMPREL), 0,
                     module_number(module, DT_PLTRELSZ));
        rebind_table(&rebinding, module, (const void *)module_table(module, DT_RELA),
                     module_number(module, DT_RELACOUNT), module_number(module, DT_RELASZ));
    }
}
