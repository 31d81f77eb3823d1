#include "binding.h"

#include "lib/ring.h"
#include "lookup.h"
#include "rebind.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define JIT_RANGE 65536 /* code that is in no module counts as one caller for so many bytes */

/* A module that has called a wrapper. These are read without a lock, and changed during a visit. */
struct caller {
    struct caller *next;
    uintptr_t start, size; /* the size is 0 once it is unloaded */
    const struct binding *bindings[];
};

static struct caller *callers;
static struct library *libraries;
static struct binding *bindings;
static const struct binding *(*of_copies)[COPIES];
static const struct binding no_binding;
static uint64_t rebound_at; /* modules_loaded_ever */

static struct library *library_of(const struct modules *modules, const struct module *module)
{
    struct library *library = libraries;

    while (library && (library->is_unloaded || library->start != module->start))
        library = library->next;
    if (library || !(library = calloc(1, wrapped_layer.library_size)))
        return library;
    *library = (struct library){libraries, module->start, module->end, strdup(module->path), 0, 0};
    wrapped_layer.read_library(library, module, modules->all);
    return libraries = library;
}

static const struct binding *make_binding(void *function, struct library *library)
{
    struct binding *binding = bindings;

    while (binding && ((void *)binding->function != function || binding->library != library))
        binding = binding->next;
    if (!binding && (binding = malloc(sizeof(*binding)))) {
        *binding = (struct binding){bindings, function, library};
        bindings = binding;
    }
    return binding ?: &no_binding;
}

static struct caller *known_caller(const void *address)
{
    struct caller *caller = DFT_LOAD(callers);

    while (caller && (uintptr_t)address - DFT_LOAD(caller->start) >= DFT_LOAD(caller->size))
        caller = caller->next;
    return caller;
}

static struct caller *add_caller(const struct module *module, const void *address)
{
    uintptr_t start = module ? module->start : (uintptr_t)address / JIT_RANGE * JIT_RANGE;
    struct caller *caller = callers;

    /* An entry is reused only for the same place, so a reader never pairs it with another. */
    while (caller && (caller->size || caller->start != start))
        caller = caller->next;
    if (!caller &&
        (caller = calloc(1, sizeof(*caller) + wrapped_layer.symbol_count * sizeof(void *)))) {
        *caller = (struct caller){callers, start, 0};
        DFT_STORE(callers, caller);
    }
    if (caller)
        DFT_STORE(caller->size, module ? module->end - start : JIT_RANGE);
    return caller;
}

struct search {
    unsigned symbol;
    const void *caller;
    struct lookup function, anchor;
    uint64_t loads; /* all of so many modules are loaded in full */
    const struct modules *modules;
    const struct binding *found;
};

static const struct binding *bind(struct search *search, const struct module *caller,
                                  struct lookup *function)
{
    struct definition next = lookup_for(search->modules, caller, function);
    const struct module *library = next.module;

    if (!library)
        return &no_binding;
    if (!module_definition(library, wrapped_layer.anchor, NULL))
        library = lookup_for(search->modules, caller, &search->anchor).module;
    return make_binding(next.address, library_of(search->modules, library ?: next.module));
}

static any_function *wrapper_for_copy(const struct module *module, unsigned symbol, void *context)
{
    struct search *search = context;
    const struct symbol *row = &wrapped_layer.symbols[symbol];
    const struct binding *binding = bind(
        search, module,
        &(struct lookup){.name = row->name, .knows_global = true, .global = search->anchor.global});

    /* The plain wrappers serve a global copy, which a module may yet spurn by RTLD_DEEPBIND. */
    if (!binding->library || library_holds(binding->library, search->anchor.global))
        return NULL;
    for (int copy = 0; copy < COPIES; copy++) {
        const struct binding **place = &of_copies[symbol][copy];

        if (!*place || (*place)->library->is_unloaded)
            DFT_STORE(*place, binding);
        if (*place == binding)
            return row->of_copy[copy];
    }
    return NULL;
}

static void rebind_if_due(struct search *search)
{
    uint64_t loads = modules_loaded_ever();

    if (!wrapped_layer.symbols->of_copy[0] || loads == rebound_at ||
        lookup_count(search->modules, wrapped_layer.anchor) < 2)
        return;
    /* That dlsym also waits for any dlopen that is under way. */
    search->anchor.wants_global |= !search->anchor.knows_global;
    of_copies = of_copies ?: calloc(wrapped_layer.symbol_count, sizeof(*of_copies));
    if (search->anchor.knows_global && search->loads == loads && of_copies) {
        rebind_imports(search->modules, wrapper_for_copy, search);
        rebound_at = loads;
    }
}

static void search_modules(const struct modules *modules, void *context)
{
    struct search *search = context;
    const struct module *module = module_at(modules, search->caller);

    search->modules = modules;
    rebind_if_due(search);
    search->found = bind(search, module, &search->function);
    if (search->function.wants_global || search->anchor.wants_global || !search->found->function)
        return;
    struct caller *caller = known_caller(search->caller) ?: add_caller(module, search->caller);

    if (caller)
        DFT_STORE(caller->bindings[search->symbol], search->found);
}

__attribute__((noinline)) static const struct binding *find_binding(unsigned symbol,
                                                                    const void *caller)
{
    int saved_errno = errno;
    struct search search = {.symbol = symbol,
                            .caller = caller,
                            .function = {.name = wrapped_layer.symbols[symbol].name},
                            .anchor = {.name = wrapped_layer.anchor},
                            .loads = modules_loaded_ever(),
                            .found = &no_binding};

    modules_visit(search_modules, &search);
    if (search.function.wants_global || search.anchor.wants_global) {
        lookup_global(&search.function);
        lookup_global(&search.anchor);
        modules_visit(search_modules, &search);
    }
    errno = saved_errno;
    return search.found;
}

const struct binding *binding_of(unsigned symbol, const void *caller, unsigned copy)
{
    if (copy)
        return DFT_LOAD(of_copies[symbol][copy - 1]);

    const struct caller *known = known_caller(caller);

    return (known ? DFT_LOAD(known->bindings[symbol]) : NULL) ?: find_binding(symbol, caller);
}

static void forget_unloaded(const struct modules *modules, void *unused)
{
    (void)unused;
    for (struct library *library = libraries; library; library = library->next)
        library->is_unloaded |= !module_at(modules, (const void *)library->start);
    for (struct caller *caller = callers; caller; caller = caller->next) {
        if (!caller->size)
            continue;
        bool is_gone = !module_at(modules, (const void *)caller->start);

        if (is_gone)
            DFT_STORE(caller->size, 0);
        for (size_t i = 0; i < wrapped_layer.symbol_count; i++) {
            const struct binding *binding = caller->bindings[i];

            if (binding && (is_gone || !module_at(modules, binding->function) ||
                            (binding->library && binding->library->is_unloaded)))
                DFT_STORE(caller->bindings[i], NULL);
        }
    }
}

/* Another module may come to lie where this one was. Unlike dlopen, it does not mind who calls. */
__attribute__((visibility("default"))) int dlclose(void *handle)
{
    static int (*_Atomic next)(void *);

    if (!next)
        next = dlsym(RTLD_NEXT, "dlclose");
    int result = next(handle), saved_errno = errno;

    if (DFT_LOAD(callers))
        modules_visit(forget_unloaded, NULL);
    errno = saved_errno;
    return result;
}
