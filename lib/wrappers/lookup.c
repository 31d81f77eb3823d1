#include "lookup.h"

#include <dlfcn.h>
#include <stdlib.h>

#define FOR_EACH_FROM(each, first, modules) \
    for (const struct module *each = (first); each < (modules)->all + (modules)->count; each++)

/* Those that were loaded with the program head the list, and are searched first, in that order. */
static const struct module *end_of_startup(const struct modules *modules)
{
    static size_t count;

    if (count)
        return modules->all + count;
    const struct module *end = modules->own + 1;

    for (const struct module *module = modules->all; module < end; module++)
        FOR_EACH_FROM (other, end, modules)
            if (module_needs(module, other))
                end = other + 1;
    count = end - modules->all;
    return end;
}

/* What the dlopen that loaded `module` was given. It was loaded first, and leads to the rest. */
static const struct module *root_of(const struct modules *modules, const struct module *module)
{
    for (const struct module *earlier = module; earlier-- > end_of_startup(modules);)
        if (module_needs(earlier, module))
            return root_of(modules, earlier);
    return module;
}

static struct definition in_module(const struct module *module, const char *name,
                                   const char *version)
{
    void *address = module ? module_definition(module, name, version) : NULL;

    return (struct definition){address ? module : NULL, address};
}

/* Breadth first. */
static struct definition in_dependencies(const struct modules *modules, const struct module *root,
                                         const char *name, const char *version)
{
    const struct module **queue = calloc(modules->count, sizeof(*queue) + sizeof(bool));
    struct definition found = {};

    if (!queue)
        return found;
    bool *is_queued = (bool *)(queue + modules->count);

    queue[0] = root;
    is_queued[root - modules->all] = true;
    for (size_t at = 0, count = 1; at < count && !found.module; at++) {
        if (queue[at] > modules->own)
            found = in_module(queue[at], name, version);
        FOR_EACH_FROM (other, modules->all, modules) {
            if (!is_queued[other - modules->all] && module_needs(queue[at], other)) {
                is_queued[other - modules->all] = true;
                queue[count++] = other;
            }
        }
    }
    free(queue);
    return found;
}

struct definition lookup_for(const struct modules *modules, const struct module *caller,
                             struct lookup *lookup)
{
    size_t reference = caller ? module_reference(caller, lookup->name) : 0, count = 0;
    const char *version = reference ? module_version(caller, reference) : NULL;
    struct definition first = {};

    FOR_EACH_FROM (module, modules->own + 1, modules) {
        struct definition found = in_module(module, lookup->name, version);

        if (found.module && !count++)
            first = found;
    }
    if (count <= 1 || first.module < end_of_startup(modules))
        return first;
    lookup->wants_global |= !lookup->knows_global;

    struct definition global = in_module(module_at(modules, lookup->global), lookup->name, version);
    const struct module *root = caller ? root_of(modules, caller) : NULL;

    /* One that came after the caller was too late for it. */
    if (global.module && (!root || global.module < root))
        return global;

    struct definition local =
        root ? in_dependencies(modules, root, lookup->name, version) : (struct definition){};

    return local.module ? local : global.module ? global : first;
}

void lookup_global(struct lookup *lookup)
{
    lookup->global = dlsym(RTLD_NEXT, lookup->name);
    if (!lookup->global)
        dlerror();
    lookup->knows_global = true;
    lookup->wants_global = false;
}

size_t lookup_count(const struct modules *modules, const char *name)
{
    size_t count = 0;

    FOR_EACH_FROM (module, modules->own + 1, modules)
        count += module_definition(module, name, NULL) != NULL;
    return count;
}
