/* An ELF file, read once for all the processes that map it. Addresses here are the file's own. */
#pragma once

#include "lib/base/hash_table.h"
#include "rules.h"

struct binary;

/* What is known of one address of code. It lasts until binaries_trim. */
struct code_point {
    uint64_t address;
    struct rules *rules; /* or NULL */
    const char *symbol;  /* or NULL */
    bool ends_call;      /* it is the last byte of what may be a call */
    bool is_entry;       /* it is in the few instructions that the file is entered by */
    char *text;          /* see binary_describe */
    UT_hash_handle hh;
};

/*
 * Gives a reference, or NULL if it is no program for this machine. The descriptor may be an O_PATH
 * one. Its debug file is looked for under `root` too, unless that is -1.
 */
struct binary *binary_open(int fd, int root, const char *path);
/* The bytes must outlast it. */
struct binary *binary_from_bytes(void *bytes, size_t size);
void binary_drop(struct binary *binary);
/* Bounds the caches. */
void binaries_trim(void);

/* The address of what an executable mapping of that part of the file begins with. */
bool binary_place(const struct binary *binary, uint64_t offset, uint64_t size, uint64_t *address);
bool binary_read(const struct binary *binary, uint64_t address, void *buffer, size_t size);
bool binary_symbol(const struct binary *binary, const char *name, uint64_t *address,
                   uint64_t *size);

struct code_point *binary_point(struct binary *binary, uint64_t address);
/* Its frame, then those inlined in it, with LIBRARY_MARK for the name of the library. */
const char *binary_describe(struct binary *binary, struct code_point *point);

/* As openat with RESOLVE_IN_ROOT and O_PATH. */
int open_in_root(int root, const char *path);
