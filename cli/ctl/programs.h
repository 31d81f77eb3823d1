/* Running the other programs that `why` and `stacks` need. */
#pragma once

#include "lib/base/basics.h"

#include <sys/types.h>

#define AUTO_WORDS CLEANUP(words_free)

/* A command in the making. It borrows its words, and ends in NULL. */
struct words {
    const char **items;
    size_t count;
};

void words_add(struct words *words, const char *word);
void words_add_all(struct words *words, const char *const *more);
void words_free(struct words *words);

/* These return a pid, or a negative errno. The program is sought in PATH. */
pid_t program_start(const char *const *command);
/* Deaf to the terminal, and to the settings of any job that we are in. */
pid_t program_start_for_slurm(const char *const *command, int *output);

/* The status to exit with. */
int program_wait(pid_t pid);
/* Returns -ETIMEDOUT. */
int program_end(pid_t pid);

/* From now on SIGINT, SIGTERM and SIGUSR1 only make this signalfd readable. */
int catch_interrupts(void);
void release_interrupts(void);
