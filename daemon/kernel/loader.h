/*
 * Loading an object in two steps. libbpf would put its programs before the verifier one by one, and
 * all at once. Here it only relocates them, so they can be verified side by side, or when needed.
 */
#pragma once

#include "lib/base/basics.h"

struct bpf_object;
struct bpf_program;

struct bpf_object *loader_open(const char *name, const char *bytes, size_t size);
void loader_close(struct bpf_object *object);

/* Points a BTF tracepoint's program at the tracepoint of its section, if that names one. */
int loader_aim(struct bpf_program *program);

/* Makes the maps, and relocates the programs with autoload. None can be attached or run yet. */
int loader_relocate(struct bpf_object *object);

/* Has the kernel load those that it has yet to judge, on as many CPUs as there are. */
void loader_verify(struct bpf_program *const *programs, size_t count);
/* The same for one. Returns the kernel's verdict. */
int loader_require(struct bpf_program *program);
bool loader_is_ready(const struct bpf_program *program);
/* Takes a program out of the kernel for good. */
void loader_discard(struct bpf_program *program);

/* Relocates and verifies the whole object. */
int loader_load(struct bpf_object *object);
