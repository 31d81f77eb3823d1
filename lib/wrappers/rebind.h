/*
 * With two copies of a library, a return address cannot tell which one a call is for: after a tail
 * call it lies in some other module. So each module's own table of imported functions is then
 * pointed at wrappers that serve one copy alone.
 */
#ifndef DFT_WRAPPERS_REBIND_H
#define DFT_WRAPPERS_REBIND_H

#include "layer.h"

/* The wrapper that the module should call, or NULL to leave it as it is. */
typedef any_function *rebinder(const struct module *module, unsigned symbol, void *context);

/*
 * Offers each import that leads, or will lead, to one of our wrappers. Call it during a visit, when
 * no other thread is loading a module.
 */
void rebind_imports(const struct modules *modules, rebinder *choose, void *context);

#endif
