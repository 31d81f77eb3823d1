#include "modules.h"

#include "watchdog.h"

#define RETRY_NS NS_PER_SECOND

/* The file behind a mapping, in all the processes that have it. */
struct source {
    uint64_t id;
    unsigned references;
    struct binary *binary;
    UT_hash_handle hh;
};

static struct source *sources;

static struct source *hold_source(uint64_t id)
{
    struct source *source;

    TABLE_FIND(sources, id, source);
    if (!source) {
        source = NEW(struct source);
        source->id = id;
        TABLE_ADD(sources, id, source);
    }
    source->references++;
    return source;
}

static void drop_source(struct source *source)
{
    if (--source->references || !sources)
        return;
    HASH_DEL(sources, source);
    binary_drop(source->binary);
    free(source);
}

void modules_set(struct modules *modules, const struct mapping *mappings, size_t count)
{
    struct modules earlier = *modules;

    *modules = (struct modules){count ? must(calloc(count, sizeof(struct module))) : NULL, count};
    for (size_t i = 0; i < count; i++)
        modules->all[i] = (struct module){mappings[i], hold_source(mappings[i].id), 0};
    for (size_t i = 0; i < earlier.count; i++)
        drop_source(earlier.all[i].source);
    free(earlier.all);
}

static int compare_with_address(const void *key, const void *element)
{
    const struct mapping *mapping = &((const struct module *)element)->mapping;
    uint64_t address = *(const uint64_t *)key;

    return (address >= mapping->end) - (address < mapping->start);
}

struct module *modules_at(const struct modules *modules, uint64_t address, uint32_t mappings)
{
    struct module *module = modules->count ? bsearch(&address, modules->all, modules->count,
                                                     sizeof(*module), compare_with_address)
                                           : NULL;

    return module && module->mapping.since <= mappings ? module : NULL;
}

/* Its file, and how far the process's addresses lie above the file's. */
static struct binary *binary_of(struct module *module, uint64_t *bias)
{
    const struct mapping *mapping = &module->mapping;
    struct source *source = module->source;
    uint64_t address;

    if (mapping->flags & MAPPING_IS_SHUNNED)
        return NULL;
    watchdog_blame(mapping->id);
    if (!source->binary && now_ns() >= module->retry_ns) {
        source->binary = fetch_binary(mapping);
        module->retry_ns = now_ns() + RETRY_NS;
    }
    if (!source->binary ||
        !binary_place(source->binary, mapping->offset, mapping->end - mapping->start, &address))
        return NULL;
    *bias = mapping->start - address;
    return source->binary;
}

struct code_point *module_point(struct module *module, uint64_t address)
{
    uint64_t bias;
    struct binary *binary = binary_of(module, &bias);

    return binary ? binary_point(binary, address - bias) : NULL;
}

const char *module_describe(struct module *module, struct code_point *point)
{
    watchdog_blame(module->mapping.id);
    return binary_describe(module->source->binary, point);
}

const char *module_name(const struct module *module)
{
    return module->mapping.name;
}

bool module_is_executable(const struct module *module)
{
    return module->mapping.flags & MAPPING_IS_PROGRAM;
}

void module_span(const struct module *module, uint64_t *start, uint64_t *end)
{
    *start = module->mapping.start;
    *end = module->mapping.end;
}

uint64_t module_symbol(struct module *module, const char *name, uint64_t *size)
{
    uint64_t bias, address, unwanted;
    struct binary *binary = binary_of(module, &bias);

    return binary && binary_symbol(binary, name, &address, size ?: &unwanted) ? address + bias : 0;
}

bool module_read(struct module *module, uint64_t address, void *buffer, size_t size)
{
    uint64_t bias;
    struct binary *binary = binary_of(module, &bias);

    return binary && binary_read(binary, address - bias, buffer, size);
}
