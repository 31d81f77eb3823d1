/* A program made of commands: dispatch, --help, --version, and what bash completion asks. */
#pragma once

#include "options.h"

struct subcommand {
    const char *name;
    int (*main)(struct options *options); /* returns the status to exit with */
    int flags; /* its FOR_ bit. With none it is for our own use, and every word is an operand. */
    bool takes_operands;
    const char *help;
    const char *usage;    /* what follows its name */
    const char *examples; /* whole lines */
};

struct program {
    const char *name;
    const struct subcommand *commands; /* it ends with an empty row */
    const char *purpose, *help_after;
};

int program_main(const struct program *program, int argc, char **argv);
