/*
 * What the daemon and an unwinder say to each other. The daemon asks one thing at a time. Before it
 * answers, the unwinder may ask for files.
 */
#pragma once

#include "bpf/stacks.h"
#include "lib/base/basics.h"

#include <limits.h>
#include <sys/uio.h>

#define MAPPINGS_MAX 4096
#define MODULE_NAME_MAX 96
#define STACK_TEXT_MAX 32768
#define NOTE_MAX 256
#define PARCEL_FDS 2
#define BATCH_MAX 16 /* requests for stacks in one parcel */
#define PADDED(size) (((size) + 7) & ~(size_t)7)

enum parcel_kind {
    /* From the daemon. */
    PARCEL_START,    /* a struct start_request, then the user's groups */
    PARCEL_IMAGE,    /* a struct image_request, then its mappings in order; perhaps its memory */
    PARCEL_LEARN,    /* an image's id, then an interpreter record's bytes; no answer */
    PARCEL_FORGET,   /* an image's id; no answer */
    PARCEL_SNAPSHOT, /* for each, of one image: a struct stack_request, the Python part, the stack
                      */
    PARCEL_THREAD,   /* a struct stack_request; perhaps the stack */
    PARCEL_FILE,     /* a struct file_answer; perhaps the process's root, and then the file */
    /* From the unwinder. */
    PARCEL_INTERPRETER, /* a struct interpreter_answer */
    PARCEL_STACK,       /* for each: a struct stack_answer, then the text and a NUL, padded */
    PARCEL_NEED_FILE,   /* a mapping's id */
    PARCEL_LAST_WORDS,  /* a struct last_words */
};

struct start_request {
    uint32_t uid, gid;
    uint64_t patience_ns; /* for a file system, or a process's memory */
    uint64_t heap_max;
};

enum mapping_flag { MAPPING_IS_PROGRAM = 1, MAPPING_IS_VDSO = 2, MAPPING_IS_SHUNNED = 4 };

/* An executable one. */
struct mapping {
    uint64_t id; /* of its file's contents: processes that share it by a fork have the same */
    uint64_t start, end, offset;
    uint32_t since; /* it may not have been there before the image had made this many */
    uint32_t flags;
    char name[MODULE_NAME_MAX];
};

struct image_request {
    uint64_t image, parent;
};

struct interpreter_answer {
    enum { INTERPRETER_UNCHANGED, INTERPRETER_FOUND, INTERPRETER_INHERITED } news;
    struct python_layout layout;
    char note[NOTE_MAX];
};

struct stack_request {
    uint64_t image;
    uint64_t size; /* with what follows, but for its padding */
    uint64_t thread_pointer;
    uint64_t futex;       /* what a live thread waits on, or 0 */
    uint64_t stack_start; /* the address of the bytes that follow */
    uint32_t mappings;    /* how many it had made by then */
    uint32_t python_size;
    uint32_t missing_pages; /* counted from the page of `stack_start` */
    uint32_t has_registers;
    struct user_registers registers;
};

struct stack_answer {
    uint64_t holder_thread_pointer;
    uint32_t holder_tid;
    uint8_t is_cut, waits_for_gil, is_misfit, unused;
};

#define ANSWERS_SIZE_MAX (BATCH_MAX * (sizeof(struct stack_answer) + PADDED(STACK_TEXT_MAX + 1)))

/* What the file must be like. A size of 0 is unknown, and so is the time then. */
struct file_answer {
    uint64_t inode, size, modified_s;
    bool is_certain; /* the descriptor needs no such check */
    char path[PATH_MAX];
};

#define IN_MEMORY UINT64_MAX

/* What it was reading when it hung or crashed: a mapping's id, IN_MEMORY, or 0. */
struct last_words {
    uint64_t culprit;
    uint64_t has_hung;
};

struct parcel {
    uint32_t kind, size;
    int fds[PARCEL_FDS]; /* -1 for none */
    char *bytes;         /* with a NUL after them */
};

#define AUTO_PARCEL CLEANUP(parcel_free)
#define NO_PARCEL ((struct parcel){.fds = {-1, -1}})
#define PART(object) ((struct iovec){(void *)&(object), sizeof(object)})
#define PARTS_MAX BATCH_MAX

/* `fds` may be NULL. They end at the first that is negative. Safe in a signal handler. */
int parcel_send(int socket, enum parcel_kind kind, const struct iovec *parts, size_t part_count,
                const int *fds);
int parcel_receive(int socket, size_t size_limit, bool takes_fds, struct parcel *parcel);
void parcel_free(struct parcel *parcel);
