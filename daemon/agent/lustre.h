/* Lustre's description of how a file is striped. */
#pragma once

#include <jansson.h>

#define LUSTRE_LAYOUT_ATTRIBUTE "lustre.lov"
#define LUSTRE_COMPONENTS_MAX 32
#define LUSTRE_TARGETS_MAX 64 /* a component with more lists none */

/* The components that the attribute describes, as docs/storage.md has them, or NULL for nonsense.
 */
json_t *lustre_components(const void *attribute, size_t size);
