/* The texts that a program registers, each kept once and for good. No lock, and errno is kept. */
#ifndef DFT_MARKERS_NAMES_H
#define DFT_MARKERS_NAMES_H

#include <stddef.h>
#include <stdint.h>

/* Programs read these two, and ITT makes some itself before it loads a collector. */
struct itt_domain {
    volatile int enabled;
    const char *text;
    void *unused[4];
};

struct itt_string {
    const char *text;
    void *unused[4];
};

/* Its address is the handle that the program gets. */
struct name {
    union {
        struct itt_domain domain;
        struct itt_string string;
    };
    const char *text;
    struct name *_Atomic alias;
    struct name *next;
    uint64_t scope;
    uint32_t number;
};

/* A text is a different name in each scope. Scopes from 2^32 on are the caller's to choose. */
enum { SCOPE_STRING, SCOPE_NVTX_DOMAIN, SCOPE_ITT_DOMAIN };

/* Never NULL: once the memory for names is spent, it gives one that says so, numbered 0. */
struct name *name_keep(uint64_t scope, const char *text, size_t length);
/* These give NULL for what was never kept. */
struct name *name_find(uint64_t scope, const char *text, size_t length);
struct name *name_of_number(uint64_t number);
struct name *name_of_handle(const void *handle);

static inline uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 32;
}

#endif
