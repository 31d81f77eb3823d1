/* Loading the kernel programs. */
#pragma once

#include "bpf/tables.h"
#include "lib/base/failure.h"

/* Programs that are loaded together or not at all. Those in no group are the core, which must load.
 */
struct program_group {
    const char *const *names;   /* up to a NULL */
    bool (*is_supported)(void); /* asked before loading; may be NULL */
    bool is_late;               /* they are loaded when first attached */
    bool is_usable;
};

/* The variant's own spelling of its name, or NULL if there is none such. */
const char *programs_variant_named(const char *name);

/*
 * Loads the core, and each group that the kernel accepts. With no `variant`, it is the first that
 * suits this kernel. Attaches nothing.
 */
int programs_load(const char *variant, struct program_group *groups, size_t group_count,
                  struct failure *failure);
/* Loads now the few of the core that would wait until they are needed. */
int programs_load_late(struct failure *failure);
const char *programs_variant(void);

/* After a failure to load, goes on with stand_in.h. `programs_absence` is then that failure. */
void programs_do_without(const struct failure *reason);
const struct failure *programs_absence(void);

struct bpf_program *program_named(const char *name);
/* For walking them: the one after `previous`, or the first. */
struct bpf_program *programs_next(struct bpf_program *previous);

/* The rest is for this folder. */
void *programs_map_table(const char *name, size_t size);
int programs_table_fd(const char *name); /* negative if there is none such */
unsigned programs_tally_count(void);
int programs_run(enum command command, uint64_t first, uint64_t second, uint64_t third);

#define COMMAND_WORDS 4

void *map_table(int fd, size_t size);
int run_program(int fd, const uint64_t words[COMMAND_WORDS]);
