/*
 * The kernel takes about as long to clear an object's tables as libbpf takes to relocate its
 * programs. So another thread makes the large ones meanwhile, and libbpf makes tiny ones.
 */
#pragma once

struct bpf_object;
struct large_tables;

/* Before loader_relocate, once their sizes are set. */
struct large_tables *large_tables_begin(struct bpf_object *object);
/*
 * After it, given its result: puts them in the place of the tiny ones, before any program is
 * verified. Frees `tables`, and returns that result or its own.
 */
int large_tables_finish(struct large_tables *tables, int result);
