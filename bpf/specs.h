/* What the daemon tells the kernel programs before it loads them. */
#pragma once

#include "sizes.h"

/* How to treat a syscall: filled in by the daemon, from syscall_table.h, before loading. */

enum call_trait {
    TRAIT_OPENS = 1,
    TRAIT_CLOSES = 2,      /* a descriptor may change its meaning */
    TRAIT_TRANSFERS = 4,   /* it reads or writes one file */
    TRAIT_MOVES_BYTES = 8, /* so does a copy */
    TRAIT_FETCHES = 16,    /* it may read from storage */
    TRAIT_SUMMABLE = 32,   /* in the kernel */
    TRAIT_FILELESS = 64,
    TRAIT_OF_PROCESS = 128,  /* it is no I/O, and its exit may be seen in another task */
    TRAIT_CARRIES_AIO = 256, /* it is no event, but holds Linux AIO's */
};

/* clang-format off */
#define CALL_KINDS(KIND)                                                              \
    KIND(IGNORED, 0)                                                                  \
    KIND(PLAIN, TRAIT_SUMMABLE)                                                       \
    KIND(CHDIR, 0)                                                                    \
    KIND(PREFETCH, TRAIT_FETCHES | TRAIT_SUMMABLE)                                    \
    KIND(OPEN, TRAIT_OPENS)                                                           \
    KIND(OPEN_HOW, TRAIT_OPENS) /* flags and mode are in a struct open_how */         \
    KIND(CLOSE, TRAIT_CLOSES)                                                         \
    KIND(DUP_OVER, TRAIT_CLOSES)                                                      \
    KIND(CLOSE_RANGE, TRAIT_CLOSES) /* not an event */                                \
    KIND(READ, TRAIT_TRANSFERS | TRAIT_MOVES_BYTES | TRAIT_FETCHES | TRAIT_SUMMABLE)  \
    KIND(WRITE, TRAIT_TRANSFERS | TRAIT_MOVES_BYTES | TRAIT_SUMMABLE)                 \
    KIND(COPY, TRAIT_MOVES_BYTES | TRAIT_FETCHES)                                     \
    KIND(MMAP, 0)                                                                     \
    KIND(MSYNC, 0)                                                                    \
    KIND(SYNC, TRAIT_FILELESS)                                                        \
    KIND(FORK, TRAIT_OF_PROCESS | TRAIT_FILELESS)                                     \
    KIND(CLONE, TRAIT_OF_PROCESS | TRAIT_FILELESS)                                    \
    KIND(CLONE3, TRAIT_OF_PROCESS | TRAIT_FILELESS)                                   \
    KIND(EXEC, TRAIT_OF_PROCESS)                                                      \
    KIND(IO_SUBMIT, TRAIT_CARRIES_AIO)                                                \
    KIND(IO_GETEVENTS, TRAIT_CARRIES_AIO)
/* clang-format on */

#define KIND_NAME(name, traits) CALL_##name,
#define KIND_TRAITS(name, traits) TRAITS_OF_##name = (traits),
enum call_kind { CALL_KINDS(KIND_NAME) };
enum { CALL_KINDS(KIND_TRAITS) };

/* How summaries and meters count a call. */
enum call_class {
    CLASS_READ,
    CLASS_WRITE,
    CLASS_METADATA,
    CLASS_SYNC,
    CLASS_OTHER,
    CLASS_MAPPED, /* a page-in, whose bytes are those that it fetched */
    CALL_CLASSES,
    CLASS_PROCESS = CALL_CLASSES, /* it is no I/O */
};

/* Arguments are numbered from 1; 0 means that the call has none in that role. */
struct target_spec {
    __u8 fd; /* with `path`, the directory that it is relative to */
    __u8 path;
    __u8 offset;
};

struct call_spec {
    __u16 traits;
    __u8 kind;
    __u8 count;
    __u8 iovec;
    __u8 text;
    __u8 rw_flags;
    struct target_spec target[2];
} __attribute__((aligned(16))); /* so that a shift finds a row */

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
    __u32 slot_key; /* random, so that nobody can aim at another's slots */
    __u32 page_size;
    __u64 nfs_counts_reads;
    struct job_variable job_variables[JOB_VARIABLES];
    struct operation_spec operations[VIAS][MAX_OPCODES];
    struct call_spec calls[MAX_SYSCALLS];
};
