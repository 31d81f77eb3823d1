/* The options that `dftracer-ctl run`, `dftracer-ctl start` and `dftracerd attach` share. */
#pragma once

#include "lib/base/failure.h"

extern const char recording_options_help[];

struct recording_options {
    struct dft_message request; /* a `start`, with the caller's context */
    bool quiet;
    bool help;
    const char *pid, *cgroup, *job;
    char **operands; /* NULL-terminated */
};

enum option_style {
    OPTIONS_THEN_COMMAND, /* the first operand ends the options */
    OPTIONS_WITH_TARGET,  /* --pid, --cgroup and --job */
    OPTIONS_ANYWHERE,
};

/* argv[0] is the subcommand. */
int recording_options_parse(int argc, char **argv, enum option_style style,
                            struct recording_options *options, struct failure *failure);
void recording_options_free(struct recording_options *options);

/* For getopt_long's '?' and ':'. */
int fail_on_option(int code, char **argv, struct failure *failure);
/* Checks a Slurm job's id, and adds it to the request. */
int add_job(struct dft_message *request, const char *text, struct failure *failure);
/* `what` is "a process id" or the like. */
int check_number(const char *text, const char *what, struct failure *failure);
