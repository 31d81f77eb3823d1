/*
 * The files of wrapped calls. A wrapper knows only a path. The open syscall beneath it knows where
 * that led, so with its file a call is named and filtered just as the syscalls are.
 */
#pragma once

#include "daemon/capture/process.h"
#include "daemon/pfw/event.h"

#define RECENT_OPENS 32

struct wrapped_files {
    struct recent_open {
        uint32_t tid;
        uint64_t end_ns;
        struct target target;
    } recent[RECENT_OPENS];
    unsigned next;
    struct wrapped_file *by_path;
};

void wrapped_files_note_open(struct wrapped_files *files, struct allowance *memory, uint32_t tid,
                             uint64_t end_ns, const struct target *target);
/* For a call that opens `path`, or one that uses it. The target holds until the next of these. */
struct target wrapped_files_open(struct wrapped_files *files, struct allowance *memory,
                                 const char *path, const struct event *call);
struct target wrapped_files_find(struct wrapped_files *files, const char *path);
void wrapped_files_free(struct wrapped_files *files, struct allowance *memory);
