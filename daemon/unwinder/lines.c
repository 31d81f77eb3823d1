#include "lines.h"

#include "lib/base/basics.h"

#include <dwarf.h>

#define NESTING_MAX 64

/* Addresses, and the unit or function that has them. */
struct range {
    uint64_t start, end;
    Dwarf_Die die;
    struct unit *unit;
};

struct ranges {
    struct range *all;
    size_t count, capacity;
};

struct unit {
    struct unit *next;
    bool is_indexed;
    struct ranges functions;
};

struct lines {
    Dwarf *dwarf;
    bool is_indexed;
    struct ranges ranges; /* our own, since clang writes no .debug_aranges */
    struct unit *units;
};

struct lines *lines_open(Elf *elf)
{
    Dwarf *dwarf = elf ? dwarf_begin_elf(elf, DWARF_C_READ, NULL) : NULL;
    struct lines *lines = dwarf ? NEW(struct lines) : NULL;

    if (lines)
        lines->dwarf = dwarf;
    return lines;
}

void lines_close(struct lines *lines)
{
    if (!lines)
        return;
    for (struct unit *unit; (unit = lines->units); free(unit)) {
        lines->units = unit->next;
        free(unit->functions.all);
    }
    dwarf_end(lines->dwarf);
    free(lines->ranges.all);
    free(lines);
}

Dwarf_CFI *lines_debug_frame(struct lines *lines)
{
    return lines ? dwarf_getcfi(lines->dwarf) : NULL;
}

static void add_ranges(struct ranges *ranges, Dwarf_Die *die, struct unit *unit)
{
    Dwarf_Addr base, start, end;

    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;) {
        if (start <= 1 || start >= end) /* code that the linker discarded */
            continue;
        if (ranges->count == ranges->capacity)
            ranges->all = must(reallocarray(
                ranges->all, ranges->capacity = 2 * ranges->capacity + 16, sizeof(struct range)));
        ranges->all[ranges->count++] = (struct range){start, end, *die, unit};
    }
}

static int compare_starts(const void *one, const void *other)
{
    const struct range *a = one, *b = other;

    return (a->start > b->start) - (a->start < b->start);
}

static int compare_with_address(const void *key, const void *element)
{
    const struct range *range = element;
    uint64_t address = *(const uint64_t *)key;

    return (address >= range->end) - (address < range->start);
}

static void sort(struct ranges *ranges)
{
    if (ranges->count)
        qsort(ranges->all, ranges->count, sizeof(struct range), compare_starts);
}

static struct range *range_at(const struct ranges *ranges, uint64_t address)
{
    return ranges->count ? bsearch(&address, ranges->all, ranges->count, sizeof(struct range),
                                   compare_with_address)
                         : NULL;
}

static void index_units(struct lines *lines)
{
    Dwarf_Die die;

    for (Dwarf_CU *at = NULL; !dwarf_get_units(lines->dwarf, at, &at, NULL, NULL, &die, NULL);) {
        struct unit *unit = NEW(struct unit);

        unit->next = lines->units;
        lines->units = unit;
        add_ranges(&lines->ranges, &die, unit);
    }
    sort(&lines->ranges);
    lines->is_indexed = true;
}

#define foreach_child(child, parent)                      \
    for (int end_ = dwarf_child(parent, &(child)); !end_; \
         end_ = dwarf_siblingof(&(child), &(child)))

/* A lambda's code may be described inside its class, inside another function. */
static void index_functions(struct unit *unit, Dwarf_Die *parent,
                            int depth) /* NOLINT(*recursion) */
{
    Dwarf_Die child;

    foreach_child(child, parent)
    {
        int tag = dwarf_tag(&child);

        if (tag == DW_TAG_subprogram)
            add_ranges(&unit->functions, &child, unit);
        if (depth < NESTING_MAX && tag != DW_TAG_inlined_subroutine &&
            dwarf_haschildren(&child) > 0)
            index_functions(unit, &child, depth + 1);
    }
}

/* Moves `scope` to the block or inlined call in it that has the address. */
static bool descend(Dwarf_Die *scope, uint64_t address)
{
    Dwarf_Die child;

    foreach_child(child, scope)
    {
        int tag = dwarf_tag(&child);

        if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
            dwarf_haspc(&child, address) > 0) {
            *scope = child;
            return true;
        }
    }
    return false;
}

static const char *name_of(Dwarf_Die *die)
{
    Dwarf_Attribute attribute;

    return dwarf_formstring(dwarf_attr_integrate(die, DW_AT_linkage_name, &attribute))
               ?: dwarf_diename(die) ?: "??";
}

static void note_call_site(Dwarf_Die *unit, Dwarf_Die *call, struct source_line *caller)
{
    Dwarf_Attribute attribute;
    Dwarf_Word file, line;
    Dwarf_Files *files;

    if (dwarf_formudata(dwarf_attr(call, DW_AT_call_file, &attribute), &file) ||
        dwarf_formudata(dwarf_attr(call, DW_AT_call_line, &attribute), &line) ||
        dwarf_getsrcfiles(unit, &files, NULL))
        return;
    caller->file = dwarf_filesrc(files, file, NULL, NULL);
    caller->line = line;
}

size_t lines_at(struct lines *lines, uint64_t address, struct source_line found[INLINED_MAX])
{
    size_t count = 1;

    found[0] = (struct source_line){};
    if (lines && !lines->is_indexed)
        index_units(lines);
    struct range *range = lines ? range_at(&lines->ranges, address) : NULL;

    if (!range)
        return count;
    if (!range->unit->is_indexed) {
        index_functions(range->unit, &range->die, 0);
        sort(&range->unit->functions);
        range->unit->is_indexed = true;
    }
    const struct range *function = range_at(&range->unit->functions, address);
    Dwarf_Die scope = function ? function->die : range->die;

    for (int depth = 0; function && depth < NESTING_MAX && descend(&scope, address); depth++) {
        if (dwarf_tag(&scope) != DW_TAG_inlined_subroutine)
            continue;
        note_call_site(&range->die, &scope, &found[count - 1]);
        if (count == INLINED_MAX)
            return count;
        found[count++] = (struct source_line){.inlined = name_of(&scope)};
    }
    Dwarf_Line *line = dwarf_getsrc_die(&range->die, address);

    if (line && !dwarf_lineno(line, &found[count - 1].line))
        found[count - 1].file = dwarf_linesrc(line, NULL, NULL);
    return count;
}
