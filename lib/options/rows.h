/* The rows of option_table.h, and what a value of each type may be. */
#pragma once

#include "lib/base/failure.h"

enum option_id {
#define OPTION(id, ...) OPTION_##id,
#include "option_table.h"
#undef OPTION
    OPTION_COUNT
};

/* It decides how a value is checked, and what bash offers for it. */
enum option_type {
    TAKES_SWITCH,         /* its flag has no value, and turns it off if it begins with --no- */
    TAKES_NEGATED_SWITCH, /* the variable says "disable", the YAML key "enable" */
    TAKES_WORD,
    TAKES_TIME,
    TAKES_PID,
    TAKES_CGROUP,
    TAKES_PATH,
    TAKES_FOLDER,
    TAKES_FOLDERS,
    TAKES_LAYERS,
    TAKES_TRIGGERS,
    TAKES_UNUSED, /* DFTracer's, and of no effect here */
};

/* The commands that take a flag. */
enum {
    FOR_RUN = 1 << 0,
    FOR_START = 1 << 1,
    FOR_STOP = 1 << 2,
    FOR_STATUS = 1 << 3,
    FOR_TOP = 1 << 4,
    FOR_DOCTOR = 1 << 5,
    FOR_SLURM_STEP = 1 << 6,
    FOR_ATTACH = 1 << 7,
    FOR_SERVE = 1 << 8,
    FOR_CHECK = 1 << 9,
    FOR_STACKS = 1 << 10,
    FOR_WHY = 1 << 11,
    FOR_DUMP = 1 << 15,
    FOR_RECORDING = FOR_RUN | FOR_START | FOR_WHY | FOR_SLURM_STEP | FOR_ATTACH,
    FOR_ALL = -1,
};

/* Any member but the type may be left out. */
struct option_row {
    enum option_type type;
    const char *flag;
    char letter;
    const char *value; /* its name in --help */
    int commands;
    const char *field; /* the flag's key in a request; for `serve`, in dftracerd.yaml */
    const char *variable, *yaml;
    const char *fallback; /* the value if none is given */
    const char *setting;  /* the key under which the agent hands the value to the daemon as it is */
    const char *help;
};

extern const struct option_row option_rows[OPTION_COUNT];

#define FOR_EACH_OPTION(row) \
    for (const struct option_row *row = option_rows; row < option_rows + OPTION_COUNT; row++)

static inline bool option_is_switch(const struct option_row *row)
{
    return row->type == TAKES_SWITCH || row->type == TAKES_NEGATED_SWITCH;
}

static inline bool option_flag_turns_off(const struct option_row *row)
{
    return starts_with(row->flag, "--no-");
}

/* `origin` is the flag, the variable or the key that gave the value. */
int option_check(const struct option_row *row, const char *value, const char *origin,
                 struct failure *failure);
/* `what` is "a process id" or the like. */
int check_number(const char *text, const char *what, struct failure *failure);
