/* What the copies of the library in one process share. They find each other by an ELF note. */
#ifndef DFT_PROCESS_H
#define DFT_PROCESS_H

#include <stdbool.h>
#include <stdint.h>

/* Copies of different releases share this: a new layout needs a new note type. */
struct dft_process {
    _Atomic int32_t warned;
    _Atomic int32_t starter;      /* the pid that began the recording, until it finalizes */
    _Atomic int32_t last_daemon;  /* the endpoint that last said it records us */
    _Atomic int32_t stopped_pid;  /* a daemon that was seen stopped */
    _Atomic int64_t silent_until; /* after an unanswered init, nothing is asked until then */
    _Atomic int64_t
        slow_until; /* after an unanswered hello, that daemon is not greeted until then */
    _Atomic int32_t slow_pid;
    _Atomic int32_t finalized; /* since the last INIT */
};

#define DFT_NOTE_NAME "dftracer"
#define DFT_NOTE_PROCESS 1 /* holds the distance to a struct dft_process */
#define DFT_NOTE_PRELOAD 2 /* marks libdftracer_preload.so */

#define DFT_STRINGIFY(x) #x
#define DFT_NOTE(type, word)                                                     \
    __asm__(".pushsection .note.dftracer, \"a\", %note\n"                        \
            ".balign 4\n"                                                        \
            ".4byte 9, 4, " DFT_STRINGIFY(type) "\n"                             \
                                                ".asciz \"" DFT_NOTE_NAME "\"\n" \
                                                ".balign 4\n"                    \
                                                ".4byte " word "\n"              \
                                                ".popsection\n")

struct dft_copies {
    struct dft_process *process; /* that of the first copy that stays loaded, or else this one's */
    bool owner;                  /* `process` is this copy's */
    bool permanent;              /* the copy that holds `process` cannot be unloaded */
    bool is_own_permanent;       /* nor can this one */
    bool preloaded;
};

struct dft_copies dft_find_copies(void);

#endif
