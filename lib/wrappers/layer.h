/* What mpi.c and hdf5.c each give the code that they share, and how they define their wrappers. */
#ifndef DFT_WRAPPERS_LAYER_H
#define DFT_WRAPPERS_LAYER_H

#include "lib/protocol/wrapped_calls.h"
#include "modules.h"

#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))
#define COUNT_OF(array) (sizeof(array) / sizeof(*(array)))

/*
 * Every parameter and result of a wrapped function is an integer or a pointer, and so takes one
 * register or one word of the stack. Words therefore pass them on unchanged, whatever the ABI.
 */
typedef uint64_t word;

#define WORDS_MAX 12
#define WORD_PARAMETERS \
    word a, word b, word c, word d, word e, word f, word g, word h, word i, word j, word k, word l

typedef word any_function(WORD_PARAMETERS);

static inline word call_with(any_function *function, const word *w)
{
    return function(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11]);
}

/* A body that calls the file's `intercept`. It reads no more of the stack than the caller passed.
 */
#define PASS_ON(symbol, count, caller, copy)            \
    {                                                   \
        word words[WORDS_MAX] = {a,                     \
                                 b,                     \
                                 c,                     \
                                 d,                     \
                                 e,                     \
                                 f,                     \
                                 (count) > 6 ? g : 0,   \
                                 (count) > 7 ? h : 0,   \
                                 (count) > 8 ? i : 0,   \
                                 (count) > 9 ? j : 0,   \
                                 (count) > 10 ? k : 0,  \
                                 (count) > 11 ? l : 0}; \
        return intercept(symbol, words, caller, copy);  \
    }

#define WRAPPER(name, symbol, count)                                  \
    __attribute__((visibility("default"))) word name(WORD_PARAMETERS) \
        PASS_ON(symbol, count, __builtin_return_address(0), 0)

/* The same for callers that are known to use one of several copies of the library; see rebind.h. */
#define COPIES 4
#define COPY_WRAPPER(name, symbol, count, copy)        \
    static word name##_of_copy_##copy(WORD_PARAMETERS) \
        PASS_ON(symbol, count, __builtin_return_address(0), copy)
#define COPY_WRAPPERS(name, symbol, count) \
    COPY_WRAPPER(name, symbol, count, 1)   \
    COPY_WRAPPER(name, symbol, count, 2)   \
    COPY_WRAPPER(name, symbol, count, 3) COPY_WRAPPER(name, symbol, count, 4)
#define OF_COPIES(name)                                                        \
    {                                                                          \
        name##_of_copy_1, name##_of_copy_2, name##_of_copy_3, name##_of_copy_4 \
    }

struct symbol {
    const char *name;
    any_function *of_copy[COPIES]; /* or none */
};

/* One loaded copy of MPI or HDF5. It is the head of the layer's own structure, and never freed. */
struct library {
    struct library *next;
    uintptr_t start, end;
    char *path;
    bool is_unloaded;
    _Atomic uint64_t announced_to; /* see call.c */
};

struct wrapped_layer {
    enum dft_wrapped_layer id;
    const struct symbol *symbols;
    size_t symbol_count;
    const char *anchor; /* a function that the library has, and that tools beside it do not */
    size_t library_size;
    void (*read_library)(struct library *library, const struct module *module,
                         const struct module *program);
    /* Text that only a copy of the library holds: among its constants, and among its variables. */
    const char *constant_marks[2], *variable_mark;
};

extern const struct wrapped_layer wrapped_layer;

#endif
