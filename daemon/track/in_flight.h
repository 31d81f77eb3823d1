/* The calls that a recording's threads are in the middle of, as a stalled file system leaves them.
 */
#pragma once

#include "calls.h"

struct stalled_call {
    struct stalled_call *next;
    uint32_t process, pid, tid;
    const struct syscall_row *row;
    bool began_earlier; /* than the recording, so `start_ns` is the recording's */
    uint64_t start_ns;
    __u64 args[6];
    char *paths[2];
    char *mounts[2]; /* NULL if unknown */
    char fstypes[2][FSTYPE_MAX];
    bool kept_in_doubt;
    struct identity *identity; /* of a process that has made no call since the recording began */
    bool is_data[2];
    int64_t offsets[2];
};

/* Whether any call that was seen to begin has yet to end. */
bool in_flight_any(const struct recording *recording);

/*
 * Those on data files. Paths, and calls that began before the recording, come from /proc, which can
 * block for ever.
 */
struct stalled_call *in_flight_list(struct recording *recording, bool ask_proc);
void in_flight_free(struct stalled_call **calls);

/* A process_visitor: writes the process's calls in the list as unfinished. */
void in_flight_write(struct process *process, void *calls);
