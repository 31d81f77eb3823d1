/* The value of --dump-on: when a flight recorder dumps by itself. */
#pragma once

#include "lib/base/failure.h"

/* A time of 0 is off. */
struct dump_rules {
    uint64_t slow_ns, stall_ns, silence_ns;
    bool signal, time_limit, end;
};

/* `origin` is the flag or the variable that gave the text. */
int dump_rules_parse(const char *text, const char *origin, struct dump_rules *rules,
                     struct failure *failure);
