#include "syscalls.h"

#include "lib/base/arg_key.h"

/* clang-format off */
#define NO (-1)
#define SKIP {ROLE_SKIP, NULL, 0}
#define FD {ROLE_FD, ARG_KEY_OF("fd")}
#define DIR {ROLE_DIR, NULL, 0}
#define PATH {ROLE_PATH, NULL, 0}
#define OFFSET {ROLE_OFFSET, NULL, 0}
#define FD2 {ROLE_FD2, ARG_KEY_OF("fd")}
#define DIR2 {ROLE_DIR2, NULL, 0}
#define PATH2 {ROLE_PATH2, NULL, 0}
#define OFFSET2 {ROLE_OFFSET2, NULL, 0}
#define COUNT {ROLE_COUNT, NULL, 0}
#define IOVEC {ROLE_IOVEC, NULL, 0}
#define TEXT(key) {ROLE_TEXT, ARG_KEY_OF(#key)}
#define INT(key) {ROLE_INT, ARG_KEY_OF(#key)}
#define UINT(key) {ROLE_UINT, ARG_KEY_OF(#key)}
#define LONG(key) {ROLE_LONG, ARG_KEY_OF(#key)}
#define MODE {ROLE_MODE, ARG_KEY_OF("mode")}
#define RW_FLAGS {ROLE_RW_FLAGS, ARG_KEY_OF("flags")}
#define REMOVE_FLAGS {ROLE_REMOVE_FLAGS, ARG_KEY_OF("flags")}
/* clang-format on */

struct syscall_row syscall_rows[] = {
#define SYSCALL(syscall, x86_64, aarch64, name, kind, class, ...)         \
    {#syscall,         #name,         !__builtin_strcmp(#syscall, #name), \
     x86_64,           aarch64,       CALL_##kind,                        \
     TRAITS_OF_##kind, {__VA_ARGS__}, false,                              \
     CLASS_##class},
#include "bpf/syscall_table.h"
};

const size_t syscall_row_count = ARRAY_SIZE(syscall_rows);

static const struct syscall_row *rows_by_number[MAX_SYSCALLS];

__attribute__((constructor)) static void index_rows(void)
{
    for (size_t i = 0; i < syscall_row_count; i++) {
#if defined(__x86_64__)
        int nr = syscall_rows[i].x86_64;
#elif defined(__aarch64__)
        int nr = syscall_rows[i].aarch64;
#else
#error "The syscall table has numbers for x86-64 and aarch64 only."
#endif
        struct target_spec second = syscall_spec(&syscall_rows[i]).target[1];

        syscall_rows[i].has_two_files = second.fd || second.path;
        /* It reaches no server, and would pass for a storm of metadata. */
        if (equals(syscall_rows[i].name, "lseek"))
            syscall_rows[i].call_class = CLASS_OTHER;
        if (nr != NO)
            rows_by_number[nr] = &syscall_rows[i];
    }
}

const struct syscall_row *syscall_row(unsigned nr)
{
    return nr < MAX_SYSCALLS ? rows_by_number[nr] : NULL;
}

struct call_spec syscall_spec(const struct syscall_row *row)
{
    struct call_spec spec = {.traits = row->traits, .kind = row->kind};
    __u8 *const places[ROLE_REMOVE_FLAGS + 1] = {
        [ROLE_FD] = &spec.target[0].fd,
        [ROLE_FD2] = &spec.target[1].fd,
        [ROLE_DIR] = &spec.target[0].fd,
        [ROLE_DIR2] = &spec.target[1].fd,
        [ROLE_PATH] = &spec.target[0].path,
        [ROLE_PATH2] = &spec.target[1].path,
        [ROLE_OFFSET] = &spec.target[0].offset,
        [ROLE_OFFSET2] = &spec.target[1].offset,
        [ROLE_COUNT] = &spec.count,
        [ROLE_IOVEC] = &spec.iovec,
        [ROLE_TEXT] = &spec.text,
        [ROLE_RW_FLAGS] = &spec.rw_flags,
    };

    for (size_t i = 0; i < ARRAY_SIZE(row->args); i++)
        if (places[row->args[i].role])
            *places[row->args[i].role] = i + 1;
    return spec;
}
