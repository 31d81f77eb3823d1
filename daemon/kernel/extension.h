/* Kernel programs that are loaded when first needed, and share the core's tables. */
#pragma once

#include "lib/base/basics.h"

struct bpf_object;

/* Its maps are the core's of the same name, but for those in `own_maps`, which ends with NULL. */
struct bpf_object *extension_open(const char *name, const char *bytes, size_t size,
                                  const char *const *own_maps);
void *extension_map_table(struct bpf_object *object, const char *name, size_t size);
/* Runs its program run_command. */
int extension_run(struct bpf_object *object, uint64_t first, uint64_t second, uint64_t third);
