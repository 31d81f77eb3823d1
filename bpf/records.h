/* What the kernel programs and the daemon share: ring records, and tables that both map. */
#ifndef DFT_RECORDS_H
#define DFT_RECORDS_H

#ifndef __bpf__
#include <linux/types.h>
#endif

#define MAX_SHARDS 64
#define MAX_SYSCALLS 512
#define MAX_OPCODES 64
#define RECORDING_SLOTS 1024
#define PROCESS_SLOTS 32768
#define THREAD_SLOTS 32768
#define OPEN_FILES_MAX 131072
#define DETOURS_MAX 16384
#define MUTE_BITS 12
#define CACHED_FILES 4
#define TALLY_BITS 9 /* to a CPU */

#define TYPED_PATH_MAX 4096
#define WALKED_PATH_MAX 5000
#define FSTYPE_MAX 16

/* A serial is a table slot in its low bits and a count of the slot's uses above them. */
#define PROCESS_SLOT(serial) ((serial) & (PROCESS_SLOTS - 1))
#define RECORDING_SLOT(serial) ((serial) & (RECORDING_SLOTS - 1))
#define MUTE_SLOT(file_id) ((__u32)((file_id)*0x9e3779b97f4a7c15ull >> (64 - MUTE_BITS)))

/* How to treat a syscall: filled in by the daemon, from syscall_table.h, before loading. */

enum call_kind {
    CALL_IGNORED,
    CALL_PLAIN,
    CALL_CHDIR,
    CALL_PREFETCH,
    CALL_OPEN,
    CALL_OPEN_HOW, /* flags and mode are in a struct open_how */
    CALL_CLOSE,
    CALL_DUP_OVER,    /* may close its second descriptor */
    CALL_CLOSE_RANGE, /* not an event: only invalidates cached descriptors */
    CALL_READ,
    CALL_WRITE,
    CALL_COPY,
    CALL_MMAP,
    CALL_MSYNC,
    CALL_SYNC,
    CALL_FORK,
    CALL_CLONE,
    CALL_CLONE3,
    CALL_EXEC,
    CALL_IO_SUBMIT, /* these two are no events, but carry Linux AIO's */
    CALL_IO_GETEVENTS,
};

/* Arguments are numbered from 1; 0 means that the call has none in that role. */
struct target_spec {
    __u8 fd; /* with `path`, the directory that it is relative to */
    __u8 path;
    __u8 offset;
};

struct call_spec {
    __u8 kind;
    __u8 count;
    __u8 iovec;
    __u8 text;
    __u8 rw_flags;
    struct target_spec target[2];
};

/* The same for an asynchronous operation, from async_table.h. */

enum via { VIA_URING, VIA_AIO, VIAS };

enum request_field {
    FIELD_NONE,
    FIELD_FD,
    FIELD_OFF,
    FIELD_ADDR,
    FIELD_LEN,
    FIELD_FLAGS,
    FIELD_OTHER_FD,
    FIELD_ADDR3
};

struct operation_spec {
    __u16 nr;
    __u8 recorded;
    __u8 fields[6];
};

/* What a process's environment says of its place in a job. */

#define JOB_VARIABLES 12
#define JOB_VALUE_MAX 64

enum job_fact { JOB_RANK, JOB_ID, JOB_FACTS };

/* "NAME=", to be compared a word at a time. The first that is set, of each fact, wins. */
struct job_variable {
    __u64 text[3];
    __u64 mask[3];
    __u32 length;
    __u32 fact;
};

struct load_settings {
    __u64 ring_size;
    __u32 shard_count;
    __u32 page_size;
    struct job_variable job_variables[JOB_VARIABLES];
    struct operation_spec operations[VIAS][MAX_OPCODES];
    struct call_spec calls[MAX_SYSCALLS];
};

/* Ring records. */

enum record_kind {
    RECORD_TRANSFER = 1,
    RECORD_CALL,
    RECORD_FILE,
    RECORD_IDENTITY,
    RECORD_GAP,
    RECORD_REGION,
    RECORD_SUBMISSION,
    RECORD_COMPLETION,
    RECORD_FAULT,
    RECORD_TALLY,
};

enum event_flag {
    EVENT_CLIPPED = 1,
    EVENT_UNFINISHED = 2,
    EVENT_OFFSET_UNCERTAIN = 4,
    EVENT_FILE_UNCERTAIN = 8,
    EVENT_LAST_CLOSE = 16,
    EVENT_RESULT_UNCERTAIN = 32,
    EVENT_REFUSED = 64,
    EVENT_FILTER_UNCERTAIN = 128, /* also of a file that is announced after names were lost */
};

struct record_header {
    __u32 process; /* serial */
    __u8 kind;
    __u8 flags;
    __u16 nr;
};

/* A read or write of one buffer: the hot path. */
struct transfer_record {
    struct record_header header;
    __u32 tid;
    __s32 fd;
    __u64 start_ns;
    __u64 end_ns;
    __s64 ret;
    __u64 file_id;
    __u64 count;
    __s64 offset;
    __s64 storage_bytes; /* fetched from a device meanwhile, or -1 if unknown */
};

/*
 * A path among a record's trailing bytes: `walked` bytes of NUL-terminated components, leaf first,
 * then the `typed` bytes that the program passed, with their NUL. If those are relative, the walk
 * is of the folder that they start at.
 */
struct path_bytes {
    __u16 walked;
    __u16 typed;
    __u8 truncated; /* the walk stopped short of the root */
    __u8 from_cwd;  /* a relative `typed` starts at the working directory, not at a descriptor */
    __u8 in_root;   /* `typed` cannot leave the folder that it starts at, even if absolute */
    __u8 unused;
};

struct target_record {
    __u64 file_id; /* the file itself, or the directory that a typed path is relative to */
    __s64 offset;
    struct path_bytes path;
};

/* Any other call. Each target's path follows, then the text argument. */
struct call_record {
    struct record_header header;
    __u32 tid;
    __u32 text_size;
    __u64 start_ns;
    __u64 end_ns;
    __s64 ret;
    __u64 count;
    __s64 storage_bytes;
    __u64 args[6];
    struct target_record target[2];
};

/* What joins a completion to its submission. */
struct request_tag {
    __u64 token; /* the request's address, which is reused */
    __u64 user_data;
    __u32 epoch;     /* how many of the process's completions have been dropped */
    __u32 file_slot; /* + 1: the registered slot that it fills or uses */
    __u16 via;
    __u16 deferred; /* it runs after others, which may yet change what is in that slot */
    __u32 opcode;
};

/* Paths follow, as after any call. */
struct submission_record {
    struct call_record call;
    struct request_tag tag;
};

struct completion_record {
    struct record_header header;
    struct request_tag tag;
    __u64 end_ns;
    __s64 ret;
    __u64 file_id;
    __u32 had_file;  /* so that NOT_A_FILE is an answer */
    __u32 withdrawn; /* it was never submitted after all */
};

struct fault_record {
    struct record_header header;
    __u32 tid;
    __u32 major;
    __u64 start_ns;
    __u64 end_ns;
    __u64 file_id;
    __s64 offset;
};

/* Gives an open file its id. The kernel's path follows, then the path that it was opened by. */
struct file_record {
    struct record_header header;
    __u64 id;
    __u64 replaces; /* a closed file that had the same address */
    __u64 address;
    __u64 directory_id;
    struct path_bytes kernel;
    struct path_bytes opened;
    __u32 depth_in_mount; /* how many components lie below the mount point */
    __u32 unused;
    __u64 time_ns;
    char fstype[FSTYPE_MAX];
};

/* Who a process is, at its first call and after exec. Its cwd, executable and arguments follow. */
struct identity_record {
    struct record_header header;
    struct path_bytes cwd;
    __u32 executable_size;
    __u32 arguments_size;
    char comm[16];
    char job[JOB_FACTS][JOB_VALUE_MAX];
};

struct gap_record {
    struct record_header header;
    __u32 tid;
    __u32 unused;
    __u64 start_ns;
    __u64 end_ns;
    __u64 count;
};

/* A struct dftracer_probe_record follows, unchecked. */
struct region_record {
    struct record_header header;
    __u32 tid;
    __u32 size;
    __u64 file_id; /* of a stdio call's stream */
};

struct call_sums {
    __u64 calls;
    __u64 ns, least_ns, most_ns;
    __u64 bytes, least_bytes, most_bytes;
    __u64 storage_bytes;
};

/*
 * Like calls of one process, on one file, in one interval. It grows in a table that the daemon
 * maps and reads as it goes, and comes as a record when other calls take its place.
 */
struct tally {
    struct record_header header;
    __u32 place; /* in the table */
    __u32 use;   /* counts the tallies that have had that place */
    __u64 file_id;
    __u64 interval_start_ns;
    __u64 first_ns; /* when its first call ended */
    __u32 error;
    __u8 shard;
    __u8 storage_is_known;
    __u8 keeps_place; /* in a record: the next tally there is the same process's */
    __u8 unused[17];
    struct call_sums sums;
};

_Static_assert(sizeof(struct tally) == 128, "whole cache lines");
_Static_assert(sizeof(struct transfer_record) == 72, "no padding");
_Static_assert(sizeof(struct call_record) == 152, "no padding");
_Static_assert(sizeof(struct file_record) == 88, "no padding");

/* Tables. They, not the rings, hold each process's fate, so a full ring cannot hide it. */

enum layer {
    LAYER_IO = 1,
    LAYER_REGIONS = 2,
    LAYER_FAULTS = 4, /* these two belong to a recording, not to a process */
    LAYER_STDIO = 8,
};

struct detour {
    __u32 recording;
    __u32 layers;
    __u64 birth_ns;
    __u64 daemon_pid;
};

struct recording_entry {
    __u32 serial; /* 0 once it admits no more processes */
    __u32 owner_uid;
    __u32 owner_gid;
    __u8 privileged;
    __u8 pid_depth;  /* of the owner's pid namespace below the daemon's */
    __u8 layers;     /* for processes that enter its cgroup */
    __u8 lost_names; /* it has opened a file by a path that can no longer be told */
    __u32 max_processes;
    __u32 processes;
    __u64 detours; /* see detours.bpf.h */
    __u64 refused; /* processes left out because a limit was reached */
    __u64 cgroup_node;
    __u64 unused[2];
    __u64 files; /* in the kernel's table; apart from `serial`, which every call reads */
    __u64 unused_too[7];
};

enum process_fate {
    FATE_EXITED = 1,
    FATE_GAINED_PRIVILEGE,
    FATE_REFUSED,
    FATE_VANISHED, /* it has exited, but the kernel skipped the hook */
};

/* No exec_id of the kernel's: the process has yet to be checked from one of its own calls. */
#define EXEC_UNSEEN (~0u)

struct process_entry {
    __u32 serial;
    __u32 recording;
    __u8 layers;
    __u8 shard;
    __u8 admitted; /* the daemon has checked that the owner may trace it */
    __u8 announced;
    __u32 file_epoch; /* changes whenever a descriptor may have changed its meaning */
    __u64 birth_ns;   /* with the pid, tells it from every other process */
    __u32 exec_id;    /* changes with its program */
    __u8 fate;
    __u8 was_running; /* before it was enrolled */
    __u16 pid_level;
    __u64 lost;
    __u64 unsupported;
    __u64 start_ns;
    __u64 end_ns;
    __u32 exit_code;
    __u32 parent; /* serial, or 0 */
    __u32 pid;    /* these two as the owner sees them */
    __u32 ppid;
    __u32 daemon_pid;
    __u32 host_pid;
    __u32 ns_pid;
    __u32 completions_dropped;
    __u64 loss_start_ns; /* of the first loss that the daemon has yet to mark, or 0 */
    __u64 cwd_id;        /* names the folder as the last chdir spelt it, or is UNANNOUNCED */
    char comm[16];
};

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
    __u8 unused;
    __u64 start_ns;
    __u64 args[8]; /* from 1, so that role 0 reads 0 */
    struct call_target target[2];
    __u64 cwd_dentry;
    __u64 cwd_mount;
    __s64 storage_bytes; /* the thread's count at entry, or -1 */
};

/* An address alone is no identity: the kernel reuses it at once. */
struct file_identity {
    __u64 dentry;
    __u64 inode_number;
    __u32 generation;
    __u32 epoch;
    __u64 id;
};

struct cached_file {
    __u64 file;
    struct file_identity identity;
};

/* An asynchronous request, while it is being described. */
struct async_request {
    struct request_tag tag;
    __u64 fields[8];
    __u32 registered[2];
};

struct thread_entry {
    __u32 process;
    __u32 tid;
    __u32 daemon_tid;
    __u32 scratch;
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
    __u64 area; /* where a search of the mappings has got to */
    __u64 last_closed_id;
    __u64 stream_id;
    struct async_request request;
};

_Static_assert(sizeof(struct process_entry) == 128, "whole cache lines");

/* Which of a recording's calls the kernel may sum. */
struct kernel_summing {
    __u64 below_ns; /* 0 for none */
    __u64 interval_ns;
    __u64 wall_offset_ns; /* intervals begin on the wall clock's round times */
    __u8 calls[MAX_SYSCALLS / 8];
};

struct shared_state {
    __u32 daemon_host_pid;
    __u32 daemon_pid_level;
    __u32 watched_cgroups;
    __u32 next_shard;
    __u64 unused[6];
    __u64 muted[1 << MUTE_BITS];
    struct recording_entry recordings[RECORDING_SLOTS];
    struct kernel_summing summing[RECORDING_SLOTS];
    __u8 slot_owner[PROCESS_SLOTS]; /* shard + 1, or 0 if free: quick to scan */
};

struct file_key {
    __u64 address;
    __u64 recording;
};

/* What the daemon has the kernel do for it. */
enum command {
    COMMAND_ENROL,          /* (fd of /proc/PID, recording) -> serial */
    COMMAND_RELEASE,        /* (serial) */
    COMMAND_RELEASE_THREAD, /* (tid in the first pid namespace) */
    COMMAND_WATCH_CGROUP,   /* (fd of the cgroup, recording) */
    COMMAND_UNWATCH_CGROUP, /* (0, recording) */
    COMMAND_FIND,           /* (fd of /proc/PID) -> serial */
    COMMAND_BURY,           /* (pid in the first pid namespace, a time, its /proc/PID then or -1) */
    COMMAND_FIND_DETOUR,    /* (pid in the first pid namespace) -> pid in the daemon's */
    COMMAND_END_DETOUR,     /* (pid in the first pid namespace, recording) */
    COMMAND_FORGET_FILE,    /* (address, recording) */
    COMMAND_CHECK_FILE,     /* (address, recording, id) -> whether it is open under that id */
};

#endif
