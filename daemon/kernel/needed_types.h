/*
 * The part of the kernel's BTF that an object's relocations need. libbpf searches all that it is
 * given once for each type that the programs read, and the kernel has over 100,000.
 */
#pragma once

#define NEEDED_TYPES_PATH_MAX 32

struct btf;

/* An empty file in memory and its path, or a negative errno: libbpf then searches the whole. */
int needed_types_create(char path[NEEDED_TYPES_PATH_MAX]);
/* Fills it with the kernel's types that are named as those in `own` are. They keep their ids. */
int needed_types_write(int fd, const struct btf *own);
