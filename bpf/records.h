/* What the kernel programs put in the rings. */
#pragma once

#include "specs.h"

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
    RECORD_STDIO, /* a struct region_record */
    RECORD_WAIT,  /* in waits.h */
    RECORD_IMAGE, /* these four in stacks.h */
    RECORD_MAPPING,
    RECORD_SNAPSHOT,
    RECORD_INTERPRETER,
    RECORD_USAGE,
    RECORD_PAGE_IN,
    RECORD_KINDS
};

enum event_flag {
    EVENT_CLIPPED = 1,
    EVENT_UNFINISHED = 2,
    EVENT_OFFSET_UNCERTAIN = 4,
    EVENT_FILE_UNCERTAIN = 8,
    EVENT_LAST_CLOSE = 16,
    EVENT_RESULT_UNCERTAIN = 32,
    EVENT_REFUSED = 64,
};

struct record_header {
    __u32 process; /* serial */
    __u8 flags;
    __u8 audience;
    __u16 kind : 5;
    __u16 nr : 11;
    __u32 tid[VIEWS];
};

_Static_assert(RECORD_KINDS <= 1 << 5 && MAX_SYSCALLS <= 1 << 11, "the header's bits");

/*
 * In a file's id: the kernel does not count what it fetches from there. The `storage_bytes` of a
 * read is then 1 if it waited, and that of a tally is how many did.
 */
#define FILE_IS_UNCOUNTED (1ull << 62)

/* A read or write of one buffer: the hot path. */
struct transfer_record {
    struct record_header header;
    __s32 fd;
    __s32 ret; /* Linux moves less than 2 GiB in a call */
    __u64 start_ns;
    __u64 end_ns;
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
    __u64 text_size;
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
    __u64 major;
    __u64 start_ns;
    __u64 end_ns;
    __u64 file_id;
    __s64 offset;
};

struct page_in_record {
    struct record_header header;
    __s64 nr; /* of the syscall that it happened in, or -1 */
    __u64 start_ns;
    __u64 end_ns;
    __u64 file_id;
    __s64 offset;
    __u64 storage_bytes;
};

/* Gives an open file its id. The kernel's path follows, then the path that it was opened by. */
struct file_record {
    struct record_header header;
    __u64 id;
    __u64 replaces; /* a closed file that had the same address */
    __u64 address;
    __u64 directory_id;
    __u64 striped_inode; /* its number, if it has a layout to be asked for */
    struct path_bytes kernel;
    struct path_bytes opened;
    __u32 depth_in_mount; /* how many components lie below the mount point */
    __u8 doubters;        /* the places that had lost a name by then */
    __u8 is_reminder;     /* of a file that has its id, for a recording that came later */
    __u16 unused;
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

/* A thread's totals since it began, for summaries. */
struct usage_record {
    struct record_header header;
    __u64 thread; /* tells it from the process's others, until its last record */
    __u64 start_ns;
    __u64 end_ns;
    __u64 running_ns;
    __s64 runnable_ns; /* -1 if the kernel keeps no count */
    __u64 is_last;
    char name[16];
};

struct gap_record {
    struct record_header header;
    __u64 start_ns;
    __u64 end_ns;
    __u64 count;
};

/* A struct dftracer_probe_record follows, unchecked; or nothing, as a region ring is being made. */
struct region_record {
    struct record_header header;
    __u64 size;
    __u64 file_id; /* of a stdio call's stream */
};

struct call_sums {
    __u64 calls;
    __u64 ns, least_ns, most_ns;
    __u64 bytes, least_bytes, most_bytes;
    __u64 storage_bytes;
};

#define TALLY_TIME_SHIFT 10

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
    __u64 first_ns;        /* when its first call ended */
    __u32 interval_length; /* in units of 2^TALLY_TIME_SHIFT ns */
    __u32 changes;         /* the process's, when it began */
    __u16 error;
    __u16 buckets; /* of latency and size, which all its calls share */
    __u16 shard;
    __u8 storage_is_known;
    __u8 keeps_place; /* in a record: the next tally there is the same process's */
    struct call_sums sums;
};

_Static_assert(sizeof(struct tally) == 128, "whole cache lines");
_Static_assert(sizeof(struct transfer_record) == 72, "no padding");
_Static_assert(sizeof(struct call_record) == 160, "no padding");
_Static_assert(sizeof(struct file_record) == 96, "no padding");
