#include "symbols.h"

#include "lib/base/basics.h"

#include <gelf.h>
#include <sys/param.h>

#define SPAN_SHIFT 14
#define BUCKETS 8192
#define FUNCTION_SIZE_MAX (16 << 20)

struct symbols {
    const Elf64_Sym *all;
    size_t count;
    const char *names;
    size_t names_size;
    /* The functions that touch each span of addresses. Sorting libtorch's takes ten times as long.
     */
    uint32_t *functions;
    size_t starts[BUCKETS + 2];
};

struct symbols *symbols_open(Elf *elf, unsigned type)
{
    for (Elf_Scn *section = NULL; elf && (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;

        if (!gelf_getshdr(section, &header) || header.sh_type != type)
            continue;
        const Elf_Data *table = elf_getdata(section, NULL);
        const Elf_Data *names = elf_getdata(elf_getscn(elf, header.sh_link), NULL);

        if (!table || !table->d_buf || (uintptr_t)table->d_buf % _Alignof(Elf64_Sym) ||
            table->d_type != ELF_T_SYM || !names || !names->d_buf || !names->d_size ||
            ((const char *)names->d_buf)[names->d_size - 1])
            return NULL;
        struct symbols *symbols = NEW(struct symbols);

        symbols->all = table->d_buf;
        symbols->count = MIN(table->d_size / sizeof(Elf64_Sym), UINT32_MAX);
        symbols->names = names->d_buf;
        symbols->names_size = names->d_size;
        return symbols;
    }
    return NULL;
}

void symbols_close(struct symbols *symbols)
{
    if (symbols)
        free(symbols->functions);
    free(symbols);
}

static const char *name_of(const struct symbols *symbols, const Elf64_Sym *symbol)
{
    return symbol->st_name < symbols->names_size ? symbols->names + symbol->st_name : "";
}

static size_t spans_of(const Elf64_Sym *symbol)
{
    unsigned type = ELF64_ST_TYPE(symbol->st_info);

    if ((type != STT_FUNC && type != STT_GNU_IFUNC) || symbol->st_shndx == SHN_UNDEF ||
        !symbol->st_size || symbol->st_size > FUNCTION_SIZE_MAX)
        return 0;
    return ((symbol->st_value % (1 << SPAN_SHIFT) + symbol->st_size - 1) >> SPAN_SHIFT) + 1;
}

static size_t bucket_of(uint64_t address, size_t spans_later)
{
    return ((address >> SPAN_SHIFT) + spans_later) % BUCKETS;
}

static void index_functions(struct symbols *symbols)
{
    size_t *starts = symbols->starts;

    for (size_t i = 0; i < symbols->count; i++)
        for (size_t span = spans_of(&symbols->all[i]); span--;)
            starts[bucket_of(symbols->all[i].st_value, span) + 2]++;
    for (size_t bucket = 2; bucket < BUCKETS + 2; bucket++)
        starts[bucket] += starts[bucket - 1];
    symbols->functions = must(calloc(starts[BUCKETS + 1] + 1, sizeof(uint32_t)));
    for (size_t i = 0; i < symbols->count; i++)
        for (size_t span = spans_of(&symbols->all[i]); span--;)
            symbols->functions[starts[bucket_of(symbols->all[i].st_value, span) + 1]++] = i;
}

/* Of two names for an address: the inner one, then the one that a programmer would have typed. */
static bool is_better(const struct symbols *symbols, const Elf64_Sym *one, const Elf64_Sym *other)
{
    const char *name = name_of(symbols, one), *other_name = name_of(symbols, other);
    bool is_local = ELF64_ST_BIND(one->st_info) == STB_LOCAL;

    if (one->st_value != other->st_value)
        return one->st_value > other->st_value;
    if (is_local != (ELF64_ST_BIND(other->st_info) == STB_LOCAL))
        return !is_local;
    if (strspn(name, "_") != strspn(other_name, "_"))
        return strspn(name, "_") < strspn(other_name, "_");
    return strcspn(name, "@") < strcspn(other_name, "@");
}

const char *symbols_function_at(struct symbols *symbols, uint64_t address)
{
    const Elf64_Sym *best = NULL;
    size_t bucket = bucket_of(address, 0);

    if (!symbols)
        return NULL;
    if (!symbols->functions)
        index_functions(symbols);
    for (size_t i = symbols->starts[bucket]; i < symbols->starts[bucket + 1]; i++) {
        const Elf64_Sym *symbol = &symbols->all[symbols->functions[i]];

        if (address - symbol->st_value < symbol->st_size && *name_of(symbols, symbol) &&
            (!best || is_better(symbols, symbol, best)))
            best = symbol;
    }
    return best ? name_of(symbols, best) : NULL;
}

const Elf64_Sym *symbols_find(const struct symbols *symbols, const char *name)
{
    for (size_t i = 0; symbols && i < symbols->count; i++)
        if (symbols->all[i].st_shndx != SHN_UNDEF &&
            equals(name_of(symbols, &symbols->all[i]), name))
            return &symbols->all[i];
    return NULL;
}
