/* The registers and the stack of a thread that is running, copied at one timer interrupt. */
#pragma once

#include "bpf/stacks.h"
#include "lib/base/basics.h"

#include <sys/types.h>

/* Their places in struct user_registers. */
#ifdef __x86_64__
enum { PROGRAM_COUNTER_WORD = 16, STACK_POINTER_WORD = 19 };
#else
enum { STACK_POINTER_WORD = 31, PROGRAM_COUNTER_WORD = 32 };
#endif

struct thread_sample {
    int event; /* -1 if there is none */
    void *ring;
    /* Once it has been taken. */
    struct user_registers registers;
    const char *stack; /* from the stack pointer up */
    uint64_t stack_start;
    size_t stack_size;
};

/* Has the thread sampled as soon as it has run for a moment. It is not stopped. */
void thread_sample_order(struct thread_sample *sample, pid_t tid);
/* Waits until the deadline at most. Returns whether it has been taken. */
bool thread_sample_collect(struct thread_sample *sample, uint64_t deadline_ns);
void thread_sample_free(struct thread_sample *sample);
