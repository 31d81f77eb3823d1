/* A command's flags, read as option_table.h says. */
#pragma once

#include "rows.h"

struct options {
    /* Each flag that has a field. For a recording, it is a `start` with the caller's context. */
    struct dft_message request;
    const char *given[OPTION_COUNT]; /* the last value, "1" or "0" for a switch, or NULL */
    int times_given[OPTION_COUNT];
    char **flags;    /* as typed, with the operands after them */
    char **operands; /* NULL-terminated */
};

/* argv[0] is the command's name, and `command` its FOR_ bit. It stops at --help. */
int options_parse(int argc, char **argv, int command, struct options *options,
                  struct failure *failure);
void options_free(struct options *options);
