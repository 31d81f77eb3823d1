/* What the scheduler's hooks and the daemon share: each thread's schedule, and its waits. */
#pragma once

#include "tables.h"

#define SCHEDULE_SLOTS THREAD_SLOTS
#define SHORT_SUMS 6 /* to a thread, and one more for the rest */
#define SOCKET_ADDRESS_MAX 108

/* In place of a syscall's number. */
enum { IN_NO_CALL = -1, IN_FAULT = -2 };

/* What a syscall that is no file call waits on. */
enum wait_role {
    WAITS_ON_NOTHING,
    WAITS_ON_FD,
    WAITS_TO_SEND, /* on a descriptor too */
    WAITS_ON_POLL,
    WAITS_ON_ADDRESS,
    WAITS_ON_CHILD,
};

enum wait_object { OBJECT_NONE, OBJECT_FILE, OBJECT_PIPE, OBJECT_SOCKET, OBJECT_ANONYMOUS };

/* Where a thread waits. A path follows: the file's, or an anonymous one's name as if typed. */
struct wait_site {
    __s16 nr;
    __u8 object;
    __u8 family;
    __u16 port;
    __u16 address_size;
    __u64 argument; /* the call's first */
    __u64 inode;
    __u64 peer_inode; /* of a Unix socket */
    __u32 device;
    __u32 depth_in_mount;        /* of a file that has an `fstype` */
    struct target_record target; /* its offset is a fault's */
    char fstype[FSTYPE_MAX];
    char address[SOCKET_ADDRESS_MAX + 4];
};

enum waker_kind { WAKER_UNKNOWN, WAKER_THREAD, WAKER_INTERRUPT, WAKER_KERNEL, WAKER_STRANGER };

struct waker {
    __u32 kind;
    __u32 host_tid;
    __u32 pid[VIEWS], tid[VIEWS]; /* 0 where that pid namespace does not show it */
};

enum wait_flag {
    WAIT_CLIPPED = 1, /* its first part began before the thread was watched */
    WAIT_UNINTERRUPTIBLE = 2,
    WAIT_STOPPED = 4, /* by a signal or a debugger */
};

/* A time off the CPU: a sleep, then a wait for the CPU. A part that is summed has no length. */
struct wait {
    __u64 asleep_ns, woken_ns, resumed_ns;
    __u64 stack_ns; /* names its snapshot, or is 0 */
    struct waker waker;
    __u32 number; /* counts the thread's waits that are records */
    __s16 nr;
    __u16 flags;
};

struct wait_record {
    struct record_header header;
    __u64 slot;
    struct wait wait;
    struct wait_site site;
};

/* Like sleeps that are too short to be records. Its counts never go back. */
struct short_sum {
    struct waker waker;
    __s32 nr;
    __u32 count;
    __u64 ns;
};

enum thread_state { THREAD_RUNNING, THREAD_RUNNABLE, THREAD_SLEEPING, THREAD_ENDED };

struct thread_measures {
    char name[16];
    __u64 major_faults, minor_faults;
    __u64 cpu_quota_ns, cpu_period_ns; /* the tightest of its cgroups'; 0 if none has one */
    __u64 throttled_ns, throttled_periods;
};

/* The stacks layer's part of a schedule. */
struct thread_stacks {
    __u64 calls_paid_until_ns, spares_paid_until_ns;
    __u64 ended_call_ns, shown_call_ns; /* the starts of the last to end, and to have a snapshot */
    __u32 spare_number;                 /* of the last long wait before its last spare snapshot */
    __u32 has_spare;
};

/* One thread, as the scheduler moves it. The daemon maps these, reads them and releases them. */
struct schedule {
    __u32 process;
    __u32 version; /* odd while the kernel changes it */
    __u64 task, birth_ns;
    __u64 registers; /* the address of its struct pt_regs */
    __u64 since_ns;
    __u64 floor_ns;
    __u32 changes; /* the process's, when the floor, the audience and the tids were worked out */
    __u8 state;
    __u8 audience;   /* the places that have had the waits layer */
    __u8 is_pending; /* `wait` is over, and is sent once the thread itself runs a hook */
    __u8 is_clipped;
    __u64 spent_ns[THREAD_ENDED];
    __u64 short_runnable_ns;
    __u32 short_runnables;
    __u32 host_tid, daemon_tid, share;
    __u32 tid[VIEWS];
    struct wait wait;
    __u64 wait_ip, wait_sp; /* tell the call that it was in from a later one */
    struct short_sum sums[SHORT_SUMS + 1];
    __u32 counts_taken[SHORT_SUMS + 1]; /* by the daemon. Then a sum may be used for other sleeps */
    __u32 last_sum;                     /* that a sleep was added to */
    __u64 wakers_word;                  /* see as_number */
    __u64 begun_ns;
    __u64 faults_before[2]; /* major and minor, when it began */
    struct thread_measures measures;
    struct thread_stacks stacks;
};

struct scheduler_state {
    __u64 offset_of_registers; /* in a kernel stack */
    __u64 unused[7];
    __u32 owners[SCHEDULE_SLOTS];       /* each one's process, or 0: quick to scan */
    __u32 threads_begun[PROCESS_SLOTS]; /* when this changes, the daemon scans */
};

struct wait_settings {
    __u8 roles[MAX_SYSCALLS];
};

/* A `task` is a descriptor of /proc/PID/task/TID. */
enum scheduler_command {
    SCHEDULER_PREPARE,
    SCHEDULER_WATCH,   /* (task, process) */
    SCHEDULER_MEASURE, /* (slot) */
    SCHEDULER_RELEASE, /* (slot) */
};

#define LOOK_REGISTERS 34

/* What any thread is doing at this moment. */
struct thread_look {
    __u64 registers[LOOK_REGISTERS]; /* as in the architecture's struct user_regs_struct */
    __u64 thread_pointer;
    __u64 args[7];       /* from 1 */
    __u64 asleep_for_ns; /* 0 if the kernel does not tell */
    __u64 switches;      /* if the same at a later look, it has not run in between */
    __u8 state;
    __u8 flags;
    __u8 has_user_stack;
    __u8 unused;
    __u32 exec_id; /* changes with its program */
    char name[16];
    struct wait_site site;
    char path[WALKED_PATH_MAX + 1024 + TYPED_PATH_MAX];
};
