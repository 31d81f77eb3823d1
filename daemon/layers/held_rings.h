/* The region rings that the daemon reads. Any thread takes them; only a process's shard reads. */
#pragma once

#include "ring_memory.h"
#include "ring_reader.h"

struct held_ring {
    struct ring_reader reader;
    ino_t inode;
    uint64_t probe;
    uint32_t exec_id;
    int depth; /* of the process's pid namespace */
    uint64_t taken_ns;
    bool has_stale_records; /* from before that, for another recording */
    uint64_t unmapped_ns;   /* when the process was found to have done that. Atomic */

    /* The shard's. */
    uint8_t audience; /* at the last reading */
    uint32_t answered;
    struct ended_region {
        uint64_t start_ns;
        uint32_t level, tid;
    } last_ended[256]; /* by thread */
};

struct held_rings {
    uint32_t serial;
    struct held_ring *rings[RINGS_MAX]; /* atomic, with gaps */
    uint64_t made_ns;                   /* when the process last made one. Atomic */
    bool is_seeking;
    struct thread_ids *threads; /* the shard's */
};

/* The copies of the library that need no trap at dftracer:event, by an address in their code. */
struct ring_owners {
    size_t count;
    uint64_t probes[RINGS_MAX];
};

/* The places that want the process's regions now. */
uint8_t audience_of_regions(const struct process_entry *entry);

/* Takes the rings of a process whose regions are wanted. For `given`, see ring_files_open. */
struct ring_owners held_rings_take(int proc, uint32_t serial, int given);
/* The same on a thread of its own, for a process that is making a ring at this moment. */
void held_rings_seek(uint32_t serial);
bool held_rings_include(uint32_t serial, uint64_t probe);
/* 0 if the kernel has seen it make none. */
uint64_t held_rings_made_ns(uint32_t serial);

/* The rest is for the process's shard. */

/* NULL if it has none. Unless `is_certain`, one that is being taken may be overlooked. */
struct held_rings *held_rings_of(uint32_t serial, bool is_certain);
/* With `unless_wanted`, a ring stays if a recording has just asked for regions again. */
void held_rings_let_go(struct held_rings *held, size_t index, bool unless_wanted);
void held_rings_forget(struct held_rings *held);
