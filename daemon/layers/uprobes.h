/*
 * Uprobes on the files that hold libdftracer's probe. One serves every process that maps the
 * file, so forked children need nothing, and it pins the file's mount, so it must not outlast them.
 */
#pragma once

#include "lib/base/credentials.h"
#include "lib/base/failure.h"

/* A recording's share of the uprobes. */
struct probe_set {
    pthread_mutex_t mutex;
    uint32_t recording;
    bool trusts_user_mounts; /* see mount_trust.h */
    struct probed_file *files;
    uint64_t last_look_ns; /* of probe_set_follow */
};

#define ANY_ADDRESS 0
#define OTHER_ADDRESSES 1 /* all files but those from which some process has greeted us */
#define RING_ADDRESSES 2  /* the files whose copy of the library has a region ring */

void probe_set_init(struct probe_set *set, uint32_t recording, bool trusts_user_mounts);

/*
 * Takes the process's region rings, and makes live the probes in the file that it maps at
 * `address`, or in all of its code. A library that has no ring offers its records to the syscall
 * hook if it has greeted us with an address. Any other does not know that it is recorded, and gets
 * a probe that traps. The file is read as `user`, since a network file system may refuse root, and
 * else as root.
 */
int probe_set_attach(struct probe_set *set, int proc, uint32_t process, uint64_t address,
                     const struct credentials *user, struct failure *failure);

/*
 * For libraries that have not greeted us: those that have made a ring since the last call, and with
 * `has_newcomers` those of processes that have entered a cgroup. One thread at a time calls it.
 */
void probe_set_follow(struct probe_set *set, bool has_newcomers);

/* Lets go of files that no recorded process maps any more. Call it now and then. */
void probe_set_collect(struct probe_set *set);
/* Whether either of those two has anything to do. It reads nothing that could hang. */
bool probe_set_needs_tending(struct probe_set *set, bool has_newcomers);
void probe_set_release(struct probe_set *set);
