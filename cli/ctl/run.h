/* A command that waits in a child until it is being recorded. */
#pragma once

#include "lib/options/layer_names.h"
#include "lib/options/options.h"

#include <sys/types.h>

struct run {
    char **command;
    pid_t pid;
    int gate; /* `preloads` lets it go; it answers with an errno if exec fails */
    int witness;
    layer_names_set preloads;
    int connection; /* negative if it goes into its job's recording instead */
    struct dft_message reply;
    bool has_run;
};

/* With `keeps_stdout`, the command's output goes to stderr, and it needs a recording of its own. */
int run_prepare(struct run *run, struct options *options, bool keeps_stdout,
                struct failure *failure);
/* From here on, signals are for the command. */
void run_release(struct run *run);
/* Returns the status to exit with. */
int run_wait(struct run *run);
void run_free(struct run *run);
