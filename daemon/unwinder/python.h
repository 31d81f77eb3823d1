/* All that the unwinder asks about CPython. One thread makes every call. */
#pragma once

#include "bpf/python.h"
#include "memory.h"
#include "module.h"

#define PYTHON_NOTE_MAX 256

/* The interpreter of one process, until it exits or runs another program. */
struct python;

/*
 * Looks among a process's modules, and again whenever they change until it finds one. NULL if there
 * is none that can be read; `note` is then "", or says why one that is there cannot be. The modules
 * last only for the call.
 */
struct python *python_discover(struct module *const *modules, size_t count,
                               const struct memory *memory, char note[PYTHON_NOTE_MAX]);
/* For a child, with what is known of its parent's code objects at the fork. */
struct python *python_fork(const struct python *parent);
void python_free(struct python *python);

/* For the kernel's walker. */
void python_layout(const struct python *python, struct python_layout *layout);
/* The bytes of an interpreter record. */
void python_learn(struct python *python, const void *bytes, size_t size);

struct python_frame {
    const char *function, *file; /* any bytes; they last until the next call for this process */
    int line;
    /*
     * It is the outermost of the frames that one native call of the evaluator runs. They take that
     * call's place in the stack: the one whose native frame holds `stack_address`, or, if that is
     * 0, the next evaluator from the inside.
     */
    bool is_entry;
    uint64_t stack_address;
};

#define PYTHON_FRAMES_MAX 256

struct python_stack {
    struct python_frame frames[PYTHON_FRAMES_MAX]; /* from the innermost out */
    size_t count;
    bool is_cut;
    /* The GIL's holder by whichever is known, or 0. The tid is as the process itself sees it. */
    uint32_t holder_tid;
    uint64_t holder_thread_pointer;
    bool waits_for_gil; /* the holder is then the thread that it waited for */
    bool is_collecting; /* garbage */
    bool is_misfit;     /* the interpreter has turned out to be unreadable */
};

/* A snapshot's Python part, which is empty if the walker had no layout yet. */
void python_read_snapshot(struct python *python, const void *part, size_t size,
                          const struct memory *memory, struct python_stack *stack);
/* A thread as it is now, which may be running. `futex` is the address that it waits on, or 0. */
void python_read_thread(struct python *python, uint64_t thread_pointer, uint64_t futex,
                        const struct memory *memory, struct python_stack *stack);

enum python_role {
    PYTHON_UNRELATED,
    PYTHON_EVALUATOR,
    PYTHON_COLLECTOR,
    PYTHON_LANDMARK, /* it is always shown */
    PYTHON_DISPATCH, /* it only passes a call on, or has no name, and is always left out */
    PYTHON_PLUMBING, /* it is left out where a Python frame lies further in */
    PYTHON_LIBC,     /* it is left out where no Python frame lies further out */
};

/* What a native frame is to the interpreter. `symbol` is NULL if it has none. */
enum python_role python_role_of(const struct python *python, const struct module *module,
                                uint64_t address, const char *symbol);
