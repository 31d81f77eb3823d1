/* The calls that a recording's threads are in the middle of, as a stalled file system leaves them.
 */
#pragma once

#include "call_event.h"
#include "daemon/recording/member.h"
#include "daemon/recording/naming.h"

struct pending_call {
    struct pending_call *next;
    uint32_t process, pid, tid, daemon_tid;
    const struct syscall_row *row;
    bool began_earlier; /* than the recording, so `start_ns` is the recording's */
    uint64_t start_ns;
    __u64 args[6];
    struct target targets[2]; /* each a file of its own, with one name */
    bool is_data[2];
    int64_t offsets[2];
    struct identity *identity; /* of a process that has made no call since the recording began */
};

/* Copies what the recording calls one of a share's open files. False if that is not known. */
typedef bool name_finder(unsigned share, uint64_t id, uint32_t recording, struct naming *naming,
                         char fstype[FSTYPE_MAX]);

/* Whether any call that was seen to begin before the recording stopped has yet to end. */
bool pending_any(const struct recording *recording);
/* The same for those that began from `since_ns` on, and before `until_ns`. */
bool pending_any_between(const struct recording *recording, uint64_t since_ns, uint64_t until_ns);

/*
 * Those on data files. Paths, and calls that began before the recording, come from /proc, which can
 * block for ever.
 */
struct pending_call *pending_list(struct recording *recording, name_finder *find, bool ask_proc);
const char *pending_data_path(const struct pending_call *call);
void pending_free(struct pending_call **calls);

/* A member_visitor: writes the process's calls in the list as unfinished. */
void pending_write(struct member *member, void *calls);
