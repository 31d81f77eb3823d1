/*
 * The function that a call would have reached without its wrapper. That depends on the caller: a
 * library may be loaded with RTLD_LOCAL, have versioned symbols, or be there twice.
 */
#ifndef DFT_WRAPPERS_BINDING_H
#define DFT_WRAPPERS_BINDING_H

#include "layer.h"

/* It never changes, and is never freed. */
struct binding {
    struct binding *next;
    any_function *function;  /* the library's, or another tool's wrapper; NULL if there is none */
    struct library *library; /* NULL if the function has none behind it */
};

/* `copy` is that of the wrapper, or 0. It keeps errno, and never gives NULL. */
const struct binding *binding_of(unsigned symbol, const void *caller, unsigned copy);

static inline bool library_holds(const struct library *library, const void *address)
{
    return (uintptr_t)address - library->start < library->end - library->start;
}

#endif
