/* The syscall table, as the daemon uses it. */
#pragma once

#include "bpf/specs.h"
#include "lib/base/basics.h"

enum role {
    ROLE_SKIP,
    ROLE_FD,
    ROLE_DIR,
    ROLE_PATH,
    ROLE_OFFSET,
    ROLE_FD2,
    ROLE_DIR2,
    ROLE_PATH2,
    ROLE_OFFSET2,
    ROLE_COUNT,
    ROLE_IOVEC,
    ROLE_TEXT,
    ROLE_INT,
    ROLE_UINT,
    ROLE_LONG,
    ROLE_MODE, /* means something only if the flags before it create a file */
    ROLE_RW_FLAGS,
    ROLE_REMOVE_FLAGS,
};

struct syscall_row {
    const char *syscall;
    const char *name;
    bool has_one_name;
    int x86_64;
    int aarch64;
    enum call_kind kind;
    unsigned traits;
    struct {
        enum role role;
        const char *key; /* in JSON, as a struct arg has it */
        uint8_t key_length;
    } args[6];
    bool has_two_files;
    enum call_class call_class;
};

extern struct syscall_row syscall_rows[];
extern const size_t syscall_row_count;

/* By this architecture's number; NULL if it is not recorded. */
const struct syscall_row *syscall_row(unsigned nr);
struct call_spec syscall_spec(const struct syscall_row *row);
