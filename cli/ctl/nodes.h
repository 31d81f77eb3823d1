/* Running a command of ours on all of a Slurm job's nodes at once, from anywhere in the cluster. */
#pragma once

#include "lib/options/options.h"

#include <jansson.h>

struct nodes {
    char job[16];
    size_t count;
    char list[256]; /* as Slurm abbreviates it */
};

/* Returns 1 if the options name a job that srun must reach, or 0 if this node is all there is. */
int nodes_find(const struct options *options, struct nodes *nodes, struct failure *failure);

/*
 * Runs `dftracer-ctl node WORDS... FLAGS...` on each, with the flags of these options. Returns the
 * answers of those that succeeded, and says what became of the rest. Ctrl-C sends them SIGUSR1.
 */
json_t *nodes_ask(const struct nodes *nodes, const char *const *words,
                  const struct options *options, uint64_t patience_ns);

/* On a node: sends an object, or else the failure. Returns the status to exit with. */
int nodes_answer(json_t *answer, const struct failure *failure);
