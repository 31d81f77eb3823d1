/* The dynamic linker's search for a symbol, as it would go on past our own library. */
#ifndef DFT_WRAPPERS_LOOKUP_H
#define DFT_WRAPPERS_LOOKUP_H

#include "modules.h"

struct lookup {
    const char *name;
    /* Only dlsym knows what was opened with RTLD_GLOBAL, and it cannot be called in a visit. */
    bool knows_global, wants_global;
    const void *global;
};

struct definition {
    const struct module *module; /* NULL if there is none */
    void *address;
};

/* `caller` may be NULL. If this sets `wants_global`, ask lookup_global and then look again. */
struct definition lookup_for(const struct modules *modules, const struct module *caller,
                             struct lookup *lookup);
void lookup_global(struct lookup *lookup);

/* How many modules after our own define it. */
size_t lookup_count(const struct modules *modules, const char *name);

#endif
