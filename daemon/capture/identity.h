/* Who a process is: as its first call tells, or as /proc does for one that makes none. */
#pragma once

#include "app_name.h"
#include "bpf/records.h"
#include "lib/base/path.h"

struct identity {
    struct app_name app;
    char command[TYPED_PATH_MAX]; /* the arguments, joined by semicolons */
    char job[JOB_FACTS][JOB_VALUE_MAX];
    struct path cwd;
};

void identity_from_record(struct identity *identity, const struct identity_record *record);
/* May block for ever on the process's memory. False if it has no arguments left to read. */
bool identity_from_proc(struct identity *identity, int proc);
