/* The records and the table of the stacks layer. */
#pragma once

#include "python.h"
#include "records.h"

#define STACK_PAGE 4096
#define STACK_PAGES 16 /* the most that a snapshot copies */
#define STACK_COPY_MAX (STACK_PAGES * STACK_PAGE)
#define USER_REGISTERS 33 /* by their DWARF numbers, up to the program counter */

enum snapshot_reason {
    SNAPSHOT_SAMPLE,
    SNAPSHOT_IN_CALL, /* for a wait or a slow call, whose own record names it */
    SNAPSHOT_SPARE,   /* of a thread that leaves the CPU, in case its wait is long */
};

/* A thread's registers. `python_size` bytes from the walker follow, then the top of its stack. */
struct snapshot_record {
    struct record_header header;
    __u64 taken_ns; /* with the thread, this names it */
    __u32 exec_id;
    __u32 python_size;
    __u32 stack_size;
    __u32 reason;
    __u64 thread_pointer;
    __u64 registers[USER_REGISTERS];
};

/*
 * What the walker says apart from any snapshot, such as the names in a code object. Its bytes
 * follow, at most INTERPRETER_RECORD_MAX. Unlike a snapshot, it always goes to the unwinder, in the
 * order of the ring.
 */
struct interpreter_record {
    struct record_header header;
    __u32 exec_id;
    __u32 size;
};

#define INTERPRETER_RECORD_MAX 32768

/*
 * The program that a process runs, in a table by PROCESS_SLOT that the daemon maps. A child starts
 * with a copy of its parent's. It is void unless `process` and `exec_id` are the process's.
 */
struct image_entry {
    __u32 process;
    __u32 exec_id;
    /*
     * The daemon writes the layout, then this, which is 0 until then. It changes whenever the
     * unwinder may have missed an interpreter record, and the walker must then say all anew.
     */
    __u32 python_epoch;
    __u32 unused;
    struct python_layout python;
};
