/* Reading kernel memory and registers: all that differs between variants and architectures. */
#pragma once

#include "kernel.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

/*
 * READ(type, address, field)   one field of the structure at any address
 * FETCH(type, address, room)   the structure, for several FIELDs; `room` is a struct fetched
 * FIELD(fetched, field)        valid until the next FETCH into that room
 * FOLLOW(pointer, field)       one field, through a pointer that FIELD gave
 * OWN(field)                   a field of the current task that is no pointer
 * OWN_PART(pointer, field)     a field of what the current task points to
 */
#define FETCHED_BYTES 112

struct fetched {
    void *address;
    char bytes[FETCHED_BYTES];
};

#define typed_task() ((struct task_struct *)bpf_get_current_task_btf())

#ifdef VARIANT_MODERN
/* The verifier turns this call into a move, so a field costs one guarded load. Linux 6.2. */
extern void *bpf_rdonly_cast(const void *object, __u32 btf_id) __ksym __weak;

#define CAST(type, pointer) \
    ((struct type *)bpf_rdonly_cast((void *)(pointer), bpf_core_type_id_kernel(struct type)))
#define READ(type, pointer, field) (CAST(type, pointer)->field)
#define FETCH(type, pointer, room) ((void)(room), CAST(type, pointer))
#define FIELD(object, field) ((object)->field)
#define FOLLOW(pointer, field) ((pointer)->field)
#define current_task() typed_task()
#define has_typed_task() true
/* Uncast, each pointer that is followed would have the verifier search the kernel's types. */
#define walkable_task() CAST(task_struct, typed_task())
#else
#define READ(type, pointer, field)                      \
    ({                                                  \
        struct type *object = (struct type *)(pointer); \
        BPF_CORE_READ(object, field);                   \
    })
/* One helper call copies the structure's head. A field that lies beyond takes a call of its own. */
#define FETCH(type, pointer, room)                                        \
    ({                                                                    \
        struct fetched *into = (room);                                    \
        into->address = (void *)(pointer);                                \
        bpf_probe_read_kernel(into->bytes, FETCHED_BYTES, into->address); \
        (struct type *)into->bytes;                                       \
    })
#define FIELD(copy, field)                                                  \
    (__builtin_preserve_field_info((copy)->field, BPF_FIELD_BYTE_OFFSET) <= \
             FETCHED_BYTES - sizeof((copy)->field)                          \
         ? (copy)->field                                                    \
         : ({                                                               \
               typeof(copy) original = ((void **)(copy))[-1];               \
               BPF_CORE_READ(original, field);                              \
           }))
#define FOLLOW(pointer, field) BPF_CORE_READ(pointer, field)
#define current_task() ((struct task_struct *)bpf_get_current_task())
/* From Linux 5.11, and in RHEL 8. The verifier follows only the branch that this kernel takes. */
#define has_typed_task() bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_get_current_task_btf)
#define walkable_task() typed_task()
#endif

#define OWN(field) \
    (has_typed_task() ? typed_task()->field : READ(task_struct, current_task(), field))
#define OWN_PART(part, field)                             \
    (has_typed_task() ? walkable_task()->part->field : ({ \
        struct task_struct *own = current_task();         \
        BPF_CORE_READ(own, part, field);                  \
    }))

/* A helper call costs as much as dozens of loads, so these two go to the source. */

static __always_inline __u64 current_ids(void)
{
    if (!has_typed_task())
        return bpf_get_current_pid_tgid();
    struct task_struct *task = typed_task();

    return (__u64)task->tgid << 32 | (__u32)task->pid;
}

static __always_inline __u64 ring_backlog(void *ring)
{
#ifdef __TARGET_ARCH_x86
    if (bpf_core_field_exists(((struct bpf_map_ops *)0)->map_btf_id)) {
        struct bpf_ringbuf *buffer = ((struct bpf_ringbuf_map *)ring)->rb;
        __s64 backlog = buffer->producer_pos - buffer->consumer_pos;

        return backlog < 0 ? 0 : backlog; /* the two are read in no order */
    }
#endif
    /* The two are a page apart, and with ARM's large pages that is beyond the reach of a load. */
    return bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA);
}

#define FIELD_OFFSET(type, field) \
    __builtin_preserve_field_info(((struct type *)0)->field, BPF_FIELD_BYTE_OFFSET)

/* Keeps the compiler from moving a bounds check away from the use that the verifier sees. */
#define opaque(value) asm volatile("" : "+r"(value))

/*
 * The verifier checks a global function once, however often it is called. Scalars only. Linux 6.1
 * allows 8 frames and 512 bytes of stack in all, and the way down to walk_step takes nearly that.
 */
#define VERIFIED_ONCE __attribute__((noinline))

/* A pointer that the verifier knows the type of, as a plain number, which a global function takes.
 */
static __always_inline void *plain_pointer(const void *place)
{
    void *pointer = NULL;

    bpf_probe_read_kernel(&pointer, sizeof(pointer), place);
    return pointer;
}

static __always_inline __u64 read_pointer(__u64 address)
{
    return (__u64)READ(llist_node, address, next);
}

#ifdef __TARGET_ARCH_x86

#define USER_REGISTERS 21
#define IP_WORD 16
#define NR_FUTEX 202
#define NR_MMAP 9
#define NR_MREMAP 25
#define NR_MADVISE 28
#define NR_MLOCK 149
#define NR_MLOCKALL 151
#define NR_MLOCK2 325
#define NR_MPROTECT 10
#define NR_PKEY_MPROTECT 329
#define NR_EXECVE 59
#define NR_EXECVEAT 322
#define TS_COMPAT 2
#define X32_SYSCALL_BIT 0x40000000
#define FIRST_ARGUMENT(regs) ((regs)->di)
#define COMPAT_FIELD thread_info.status
#define COMPAT_BIT TS_COMPAT
#define SYSCALL_FIELD orig_ax
#define IP_FIELD ip
#define KERNEL_SP_FIELD thread.sp
#define THREAD_POINTER_FIELD thread.fsbase
#define ARGUMENT_1 di
#define ARGUMENT_2 si
#define ARGUMENT_3 dx
#define ARGUMENT_4 r10
#define ARGUMENT_5 r8
#define ARGUMENT_6 r9

/* By the call, not the program: 64-bit code can use int 0x80. */
static __always_inline bool is_32_bit_call(int nr)
{
    return (OWN(COMPAT_FIELD) & COMPAT_BIT) || (nr > 0 && (nr & X32_SYSCALL_BIT));
}

#else

#define USER_REGISTERS 34
#define IP_WORD 32
#define NR_FUTEX 98
#define NR_MMAP 222
#define NR_MREMAP 216
#define NR_MADVISE 233
#define NR_MLOCK 228
#define NR_MLOCKALL 230
#define NR_MLOCK2 284
#define NR_MPROTECT 226
#define NR_PKEY_MPROTECT 288
#define NR_EXECVE 221
#define NR_EXECVEAT 281
#define TIF_32BIT 22
#define FIRST_ARGUMENT(regs) (*(__u64 *)(regs))
#define COMPAT_FIELD thread_info.flags
#define COMPAT_BIT (1 << TIF_32BIT)
#define SYSCALL_FIELD syscallno
#define IP_FIELD pc
#define KERNEL_SP_FIELD thread.cpu_context.sp
#define THREAD_POINTER_FIELD thread.uw.tp_value
#define ARGUMENT_1 orig_x0
#define ARGUMENT_2 regs[1]
#define ARGUMENT_3 regs[2]
#define ARGUMENT_4 regs[3]
#define ARGUMENT_5 regs[4]
#define ARGUMENT_6 regs[5]

static __always_inline bool is_32_bit_call(int nr __attribute__((unused)))
{
    return OWN(COMPAT_FIELD) & COMPAT_BIT;
}

#endif

#define IS_32_BIT_TASK(task) (READ(task_struct, task, COMPAT_FIELD) & COMPAT_BIT)
#define SYSCALL_NR(regs) ((int)(regs)->SYSCALL_FIELD)
#define USER_IP(regs) ((regs)->IP_FIELD)

static __always_inline void read_arguments(struct pt_regs *regs, __u64 *args)
{
    args[1] = regs->ARGUMENT_1;
    args[2] = regs->ARGUMENT_2;
    args[3] = regs->ARGUMENT_3;
    args[4] = regs->ARGUMENT_4;
    args[5] = regs->ARGUMENT_5;
    args[6] = regs->ARGUMENT_6;
}

/* A task's id in the pid namespace `level` deep, or 0 if it has none there. */
static __always_inline __u32 id_at_level(struct task_struct *task, __u32 level)
{
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    __u32 id = 0;

    if (level <= BPF_CORE_READ(pid, level))
        bpf_probe_read_kernel(&id, sizeof(id),
                              (char *)pid + FIELD_OFFSET(pid, numbers) +
                                  level * bpf_core_type_size(struct upid));
    return id;
}
