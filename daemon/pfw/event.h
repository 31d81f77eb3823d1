/* An event: what a layer makes of a record, once, for all the recordings that want it. */
#pragma once

#include "bpf/records.h"
#include "lib/base/arg_key.h"
#include "lib/base/basics.h"

enum arg_type { ARG_INTEGER, ARG_WORD, ARG_REAL, ARG_TEXT }; /* a word needs no escaping */

struct arg {
    const char *key;
    uint8_t key_length; /* if not 0, the key is ready to copy; see ARG_KEY_OF */
    uint8_t type;
    uint8_t use; /* a tag's MetadataType, as the program gave it */
    union {
        int64_t integer;
        double real;
        const char *text;
    };
};

#define INTEGER_ARG(name, value) ((struct arg){ARG_KEY_OF(name), ARG_INTEGER, .integer = (value)})
#define TEXT_ARG(name, value) ((struct arg){ARG_KEY_OF(name), ARG_TEXT, .text = (value)})
#define WORD_ARG(name, value) ((struct arg){ARG_KEY_OF(name), ARG_WORD, .text = (value)})

/* Beside the kernel's, in enum event_flag. */
enum { EVENT_FILTER_UNCERTAIN = 1 << 7, EVENT_TRUNCATED = 1 << 8 };

enum event_kind {
    EVENT_SPAN,
    EVENT_COUNTER,
    EVENT_METADATA,     /* the name is a key, and the category its value */
    EVENT_APP_METADATA, /* the args go to the trace's end */
    EVENT_MARK_USED,    /* and so does the name */
};

enum event_trait {
    EVENT_READS = 1 << 0,
    EVENT_WRITES = 1 << 1,
    EVENT_HAS_STORAGE_BYTES = 1 << 2,
    EVENT_MAPS = 1 << 3,
    EVENT_IS_SUMMABLE = 1 << 4,
    EVENT_IS_INCIDENTAL = 1 << 5, /* as a fork: it is no I/O, and no reason to make a file */
    EVENT_IS_PROGRAMS = 1 << 6,   /* the program gave its texts and its times */
    EVENT_IS_REGION = 1 << 7,     /* it goes to the log that INIT has named */
    EVENT_RUNS_TARGET = 1 << 8,   /* which is a program, and passes every filter if it ran */
    EVENT_RENAMES = 1 << 9, /* the peer is the target's new name, and either may be the data */
    EVENT_IS_LAST =
        1 << 10, /* it begins no trace, and is written even if the output is backed up */
    EVENT_IS_THREADS = 1 << 11, /* it tells of a thread and is no I/O, so any file may be named */
    EVENT_IS_WRAPPED = 1 << 14, /* a call to MPI or HDF5, or a thread's own sum of such */
    EVENT_HAS_WAITED = 1 << 15, /* its `storage_bytes` counts the reads that waited instead */
    EVENT_TELLS_SOURCE = EVENT_HAS_STORAGE_BYTES | EVENT_HAS_WAITED,
};

struct event_stack {
    const char *text; /* NULL if it could not be had */
    bool is_cut;
    bool waits_for_gil;
    uint32_t gil_holder[VIEWS];
};

struct event {
    const char *name, *category;
    uint8_t kind;
    uint8_t layer;
    uint16_t flags;  /* these are written */
    uint16_t traits; /* these are not */
    uint16_t error;
    uint32_t tid[VIEWS];
    uint64_t start_ns, end_ns;
    const struct target *target, *peer; /* either may be NULL */
    const struct arg *args;
    uint32_t arg_count;
    uint32_t text_size;              /* of all its strings that are the program's */
    enum call_class call_class;      /* of a syscall, or a request that stands for one */
    uint64_t bytes, storage_bytes;   /* for the totals */
    const char *syscall, *via, *op;  /* constants or NULL, which a sum has too */
    const struct call_sums *sums;    /* if it stands for many calls */
    const struct event_stack *stack; /* if it should have one */
};

#define ERRNO_MAX 4095 /* a call's result below its negative is no error */

/* Sums compare it by address. */
extern const char posix_category[];

struct activity;

void count_calls(struct activity *activity, enum layer_id layer, unsigned traits,
                 const struct call_sums *sums);
/* Adds the calls that the event stands for. */
void event_count(struct activity *activity, const struct event *event,
                 const struct call_sums *sums);
