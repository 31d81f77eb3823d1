/*
 * The part of the kernel's BTF that an object's relocations need. libbpf searches all that it is
 * given once for each type that the programs read, and the kernel has over 100,000.
 */
#pragma once

struct btf;
struct needed_types;

/* An empty file in memory, or NULL if there can be none. The rest then do nothing. */
struct needed_types *needed_types_new(void);
/* For libbpf, which with NULL searches the whole. */
const char *needed_types_path(const struct needed_types *types);
/* Has a thread fill it with the kernel's types that are named as those in `own`. Ids are kept. */
void needed_types_begin(struct needed_types *types, const struct btf *own);
int needed_types_wait(struct needed_types *types);
void needed_types_free(struct needed_types *types);
