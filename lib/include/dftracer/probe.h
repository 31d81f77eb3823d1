/* The record that the USDT probe dftracer:event points to. Its layout never changes. */
#ifndef DFTRACER_PROBE_H
#define DFTRACER_PROBE_H

#ifndef __bpf__ /* a kernel program has no libc, and brings these types itself */
#include <stdint.h>
#endif

#define DFTRACER_PROBE_VERSION 1
#define DFTRACER_PROBE_MAX_SIZE 65000

/* A process that is recorded without a ring calls futex(record, FUTEX_WAKE_PRIVATE, this). */
#define DFTRACER_PROBE_WAKE 0x7df7df7

/* The size of the shared mapping that holds a process's records until dftracerd has read them. */
#define DFTRACER_RING_BYTES 0x2110000

enum dftracer_probe_kind {
    DFTRACER_PROBE_REGION = 1,
    DFTRACER_PROBE_METADATA = 2,     /* a CM record: the name is its key, the category its value */
    DFTRACER_PROBE_APP_METADATA = 3, /* the tags go to the end event's args.app */
    DFTRACER_PROBE_MARK_USED = 4,    /* the name goes to the end event's args.used */
    DFTRACER_PROBE_STDIO = 5, /* `level` is its descriptor plus 1, or 0 if it failed to open */
    DFTRACER_PROBE_RING = 6   /* at dftracer:arm: thread `level` uses the ring at `start_ns` */
};

enum dftracer_probe_flag {
    DFTRACER_PROBE_TRUNCATED = 1,  /* a string was cut or a tag left out */
    DFTRACER_PROBE_UNFINISHED = 2, /* the region was still open at FINI or exit */
    DFTRACER_PROBE_CLOSED = 4,     /* the stdio call closed its descriptor */
    DFTRACER_PROBE_IN_RING = 8     /* the ring has it too */
};

enum dftracer_tag_type {
    DFTRACER_TAG_INT = 1,   /* int64_t */
    DFTRACER_TAG_FLOAT = 2, /* double */
    DFTRACER_TAG_STRING = 3 /* NUL-terminated */
};

/*
 * The name and the category follow, each NUL-terminated, then tags up to `size`. A tag is its
 * type (one byte), its MetadataType (one byte), its NUL-terminated key and its unaligned value.
 */
struct dftracer_probe_record {
    uint8_t version;
    uint8_t kind;
    uint16_t flags;
    uint32_t size;     /* of the whole record */
    uint64_t start_ns; /* CLOCK_MONOTONIC; 0 if nothing was recording when the region began */
    uint64_t end_ns;
    uint32_t sequence; /* counts this thread's records, so that a probe hit twice is seen once */
    uint32_t level;    /* nesting depth, 1 at the top; 0 if unknown */
};

#endif
