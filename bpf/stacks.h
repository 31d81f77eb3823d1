/* The records and the table of the stacks layer. */
#pragma once

#include "python.h"
#include "records.h"

#define STACK_PAGE 4096
#define STACK_PAGES 16 /* the most that a snapshot copies */
#define RED_ZONE 128   /* below the stack pointer, and yet in use */

/* The head of a struct pt_regs. */
struct user_registers {
    __u64 words[34];
};

/* A process as it runs one program is an image. */
#define IMAGE_ID(process, exec_id) ((__u64)(process) << 32 | (exec_id))

/* Whose bytes a process's are. */
struct image_user {
    __u32 uid, gid;
    __u32 is_plain; /* that user is not root, and could trace it */
};

/* It announces an image, and begins the next two records. */
struct image_header {
    struct record_header header;
    __u64 parent; /* the image whose first `mappings_at_fork` mappings it began with, or 0 */
    __u32 exec_id;
    __u32 mappings_at_fork;
    __u32 mappings; /* how many executable ones it has made; the daemon must know of all */
    struct image_user user;
};

/* The path follows, as a walk. With no inode it is anonymous memory, or the vDSO. */
struct mapping_record {
    struct image_header image;
    __u64 start, end, offset;
    __u64 inode, size, modified_s;
    __u32 device;
    __u8 is_first; /* of a new program, and so its executable */
    __u8 is_vdso;
    __u16 unused;
    struct path_bytes path;
};

enum snapshot_reason {
    SNAPSHOT_SAMPLE,
    SNAPSHOT_IN_CALL, /* for a wait or a slow call, which has a record of its own */
    SNAPSHOT_SPARE,   /* of a thread that leaves the CPU, in case its wait is long */
};

/* In a sample's header. */
#define NO_CALL (MAX_SYSCALLS - 1)
#define FAULT_CALL (MAX_SYSCALLS - 2)

/*
 * A thread's registers. PYTHON_PART_MAX bytes follow, of which the walker has filled `python_size`,
 * and then `pages` of its stack. A sample with no pages ends here.
 */
struct snapshot_record {
    struct image_header image;
    __u64 taken_ns;      /* with the thread, this names it */
    __u64 call_start_ns; /* of the file call that it is in, or 0 */
    __u64 thread_pointer;
    __u64 first_page;
    __u32 own_tid;       /* as the process itself sees it */
    __u16 missing_pages; /* a bit for each that was not in memory */
    __u16 python_size;
    __u8 pages;
    __u8 reason;
    __u8 own_views; /* a bit for each view that is the process's own */
    __u8 may_see;   /* those of the audience that may have its stack */
    __u8 unused[4];
    struct user_registers registers;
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
 * A process's image, in a table by PROCESS_SLOT that the daemon maps. A child starts with a copy of
 * its parent's. It is void unless `process` and `exec_id` are the process's.
 */
struct image_entry {
    __u32 process;
    __u32 exec_id;
    __u32 changes; /* the process's: it may have gone unwatched between two */
    __u32 mappings;
    __u64 mapped_ns; /* when that count last changed */
    __u64 stack_start;
    __u64 parent;
    __u32 mappings_at_fork;
    /*
     * It changes whenever the unwinder may have missed an interpreter record, and the walker must
     * then say all anew.
     */
    __u32 python_epoch;
    __u64 python_image; /* the daemon writes this last: the image that the layout is for */
    struct python_layout python;
};

struct stack_settings {
    __u64 tick_ns;             /* of the clock that takes samples */
    __u64 reads_in_interrupts; /* this kernel can copy from a process, whatever locks are held */
};

/* A `proc` is a descriptor of /proc/PID. */
enum image_command {
    IMAGE_WATCH, /* (proc, image) */
    IMAGE_CHECK, /* (proc, image) -> 0 if it runs that program still */
};
