/*
 * The tables that the daemon maps. They, not the rings, hold each process's fate, so a full ring
 * cannot hide it. docs/architecture.md draws the states.
 */
#pragma once

#include "records.h"

enum table { TABLE_PROCESSES, TABLE_THREADS, TABLE_FILES, TABLE_SCHEDULES, TABLES };

/* One tenant's rings, and their part of each table. */
struct share_entry {
    __u32 ring_eighth;
    __u32 shard_count;
    __u32 allowed[TABLES];
    __u32 tenant;      /* the first user but root whose program ran in it, or 0 */
    __u32 is_mixed;    /* another's has too */
    __u64 calm_shards; /* a bit for each that sleeps for long, unless a new program begins */
    __u32 unused[10 - TABLES]; /* every call reads the above, and many write what follows */
    __u32 used[TABLES];
    __u32 next_shard;
    __u32 unused_too[15 - TABLES];
};

/* Which of a recording's calls the kernel may sum. */
struct kernel_summing {
    __u64 below_ns; /* 0 for none */
    __u64 interval_ns;
    __u64 wall_offset_ns; /* intervals begin on the wall clock's round times */
    __u8 calls[MAX_SYSCALLS / 8];
};

/* The site's recording has root's places, but takes only what the job's user could trace. */
enum privilege { PRIVILEGE_NONE, PRIVILEGE_ROOT, PRIVILEGE_SITE };

struct recording_entry {
    __u32 serial;
    __u8 is_open;    /* to further processes */
    __u8 privileged; /* an enum privilege */
    __u8 pid_depth;  /* of the owner's pid namespace below the daemon's */
    __u8 lost_names; /* it has opened a file by a path that can no longer be told */
    __u32 owner_uid;
    __u32 owner_gid;
    __u16 share;  /* of the processes that it is the first to capture */
    __u16 layers; /* for processes that enter its cgroup */
    __u32 max_processes;
    struct kernel_summing summing;
    __u64 min_wait_ns;
    __u64 sample_period_ns; /* 0 for no samples */
    __u64 cgroup_node;
    __u64 refused; /* processes left out because a limit was reached */
    __u32 processes;
    __u32 privileged_execs;
    __u64 is_summary; /* so it wants each thread's usage */
};

/* Files whose calls a recording does not want, by MUTE_SLOT. */
struct mutes {
    __u64 file_ids[1 << MUTE_BITS];
};

#define KILLED_FOR_MEMORY 0x100 /* in an exit code, beside SIGKILL */

enum process_fate {
    FATE_EXITED = 1,
    FATE_VANISHED, /* it has exited, but the kernel skipped the hook */
};

struct place {
    __u32 recording;
    __u32 lost_before; /* the low bits of the process's count, from when it was not listening */
    __u64 joined_ns;
    __u16 layers_ever;
    __u8 view;
    __u8 was_running; /* before it joined */
    __u16 was_admitted;
    __u16 changes; /* the low bits of the process's, when it first had a layer */
};

/* A byte for each place: hooks write their own with no lock, and test all at once. */
union place_flags {
    __u64 any;
    __u8 at[8];
};

#define AUDIENCE_OF_FLAGS(flags) ((__u8)((flags)*0x0102040810204080ull >> 56))

/* A process as a pid namespace shows it. */
struct view {
    __u32 level;
    __u32 pid, ppid;
};

struct process_entry {
    __u32 serial;
    __u32 changes;  /* counts those of its places and their layers */
    __u64 birth_ns; /* with the pid, tells it from every other process */
    __u32 exec_id;  /* changes with its program */
    __u16 shard;
    __u8 present;                  /* the places that are taken */
    __u8 admitted;                 /* those whose owner has been found to be allowed to trace it */
    union place_flags unchecked;   /* by any of its own hooks */
    union place_flags paused;      /* while it runs a program that the owner may not trace */
    union place_flags unannounced; /* the recording has yet to be told who it is */
    __u8 audiences[LAYERS_MAX];
    __u32 file_epoch; /* changes whenever a descriptor may have changed its meaning */
    __u32 completions_dropped;
    __u64 cwd_id; /* names the folder as the last chdir spelt it, or is UNANNOUNCED */
    __u64 lost;
    __u64 loss_start_ns; /* of the first loss that the daemon has yet to mark, or 0 */
    __u64 start_ns;
    __u64 end_ns;
    __u32 unsupported;
    __u16 exit_code;
    __u8 fate;
    __u8 was_running; /* before some recording of it began */
    __u32 parent;     /* serial, or 0 */
    __u32 daemon_pid;
    __u32 host_pid;
    __u32 ns_pid;
    struct view views[VIEWS];
    char comm[16];
    struct place places[PLACES];
};

_Static_assert(sizeof(struct process_entry) == 320, "whole cache lines");

enum call_state {
    STATE_IDLE,
    STATE_IN_FLIGHT,
    STATE_SKIPPED,
};

/* File ids that are none: a pipe, socket, terminal or the like; a file that the ring had no room to
 * announce. */
enum { NOT_A_FILE, UNANNOUNCED };

struct call_target {
    __u64 file;
    __u64 file_id;
    __s64 position;
};

struct call {
    __u8 state;
    __u8 flags;
    __u16 nr;
    __u8 appends;
    __u8 shared_table;
    __u8 in_root;
    __u8 audience;
    __u64 start_ns;
    __u64 args[8]; /* from 1, so that role 0 reads 0 */
    struct call_target target[2];
    __u64 cwd_dentry;
    __u64 cwd_mount;
    __s64 storage_bytes; /* the thread's source_mark at entry, or -1 */
};

/* An address alone is no identity: the kernel reuses it at once. */
struct file_identity {
    __u64 dentry;
    __u64 inode_number;
    __u32 generation;
    __u32 epoch; /* the newest recording that knows the file */
    __u64 id;
};

/*
 * What a thread last found at a descriptor. It holds until the process is seen to open or close a
 * file. The other members catch a change that was not seen.
 */
struct cached_file {
    __u64 file, dentry, inode;
    __u64 inode_number;
    __u64 name_hash; /* the kernel's, for a file system that keeps no generations */
    __u32 generation, epoch;
    __u64 id;
};

/* An asynchronous request, while it is being described. */
struct async_request {
    struct request_tag tag;
    __u64 fields[8];
    __u32 registered[2];
};

enum page_in_state { NO_PAGE_IN, PAGE_IN_BY_FAULT, PAGE_IN_BY_RETRY, PAGE_IN_BY_CALL };

/* A fault or a call that may be fetching pages of a mapped file. */
struct page_in {
    __u8 state;
    __u8 is_named; /* it has fetched or waited, and `nr` and `file_id` are set */
    __s16 nr;
    __u32 device;
    __u32 faults, sleeps; /* the thread's counts as it began, as is the next */
    __s64 fetched_before;
    __u64 start_ns, filled_ns;
    __u64 filled; /* bytes that it has added to the page cache */
    __u64 address, inode, index;
    __u64 file_id;
    struct call_target lent;
};

struct thread_entry {
    __u32 process;
    __u32 changes; /* the process's, when the next four were worked out */
    __u32 tid[VIEWS];
    __u32 sole_recording; /* 0 if the process is in several */
    __u8 may_sum;
    __u8 may_be_in_call; /* one that began before it was watched */
    __u8 scratch;        /* these two are the running hook's */
    __u8 audience;
    __u32 daemon_tid;
    __u32 share;
    __u64 gap_count;
    __u64 gap_start_ns;
    struct call call;
    struct cached_file cache[CACHED_FILES];
    struct call interrupted; /* waits to learn whether the kernel restarts it */
    __u64 interrupted_ns;
    __u64 interrupted_ip;
    __u64 interrupted_sp;
    __u64 in_handler; /* it has made other calls since, and no sigreturn has led back */
    __u64 last_region[3];
    __u64 host_tid;
    __u64 fault_start_ns;
    __u64 last_closed_id;
    __u64 stream_id;
    __u64 young_id; /* the file that it opened last, until it has made YOUNG_CALLS on it */
    __u64 young_calls;
    struct async_request request;
    struct page_in page_in;
};

struct shared_state {
    struct share_entry shares[SHARES_MAX + 1];
    __u32 daemon_host_pid;
    __u32 daemon_pid_level;
    __u32 watched_cgroups;
    __u32 unused;
    struct recording_entry recordings[RECORDING_SLOTS];
    __u8 slot_owner[PROCESS_SLOTS]; /* share + 1, or 0 if free: quick to scan */
    __u8 has_thread[THREAD_SLOTS];  /* as quick, for the table of threads */
};

struct file_key {
    __u64 address;
    __u64 share;
};

/* What the daemon has the kernel do for it. A `proc` is a descriptor of /proc/PID. */
enum command {
    COMMAND_JOIN,           /* (proc, recording, share) -> process */
    COMMAND_ADMIT,          /* (process, recording, layers) */
    COMMAND_DISMISS,        /* (process, recording) */
    COMMAND_LEAVE,          /* (process, recording) -> whether that was its last */
    COMMAND_RELEASE,        /* (process) */
    COMMAND_RELEASE_THREAD, /* (tid in the first pid namespace) */
    COMMAND_WATCH_CGROUP,   /* (descriptor of the cgroup, recording) */
    COMMAND_UNWATCH_CGROUP, /* (0, recording) */
    COMMAND_FIND,           /* (proc, a recording that must be allowed or 0, anew) -> process */
    COMMAND_BURY,           /* (process, the proc of its pid, or -1) */
    COMMAND_FORGET_FILE,    /* (address, share) */
    COMMAND_CHECK_FILE,     /* (address, share, id) -> whether it is open under that id */
    COMMAND_MEASURE_THREAD, /* (descriptor of /proc/PID/task/TID, process) */
};
