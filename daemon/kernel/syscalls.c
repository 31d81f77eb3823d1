#include "syscalls.h"

/* clang-format off */
#define NO (-1)
#define SKIP {ROLE_SKIP, NULL}
#define FD {ROLE_FD, "fd"}
#define DIR {ROLE_DIR, NULL}
#define PATH {ROLE_PATH, NULL}
#define OFFSET {ROLE_OFFSET, NULL}
#define FD2 {ROLE_FD2, "fd"}
#define DIR2 {ROLE_DIR2, NULL}
#define PATH2 {ROLE_PATH2, NULL}
#define OFFSET2 {ROLE_OFFSET2, NULL}
#define COUNT {ROLE_COUNT, NULL}
#define IOVEC {ROLE_IOVEC, NULL}
#define TEXT(key) {ROLE_TEXT, #key}
#define INT(key) {ROLE_INT, #key}
#define UINT(key) {ROLE_UINT, #key}
#define LONG(key) {ROLE_LONG, #key}
#define MODE {ROLE_MODE, "mode"}
#define RW_FLAGS {ROLE_RW_FLAGS, "flags"}
#define REMOVE_FLAGS {ROLE_REMOVE_FLAGS, "flags"}
/* clang-format on */

const struct syscall_row syscall_rows[] = {
#define SYSCALL(syscall, x86_64, aarch64, name, kind, class, ...)                    \
    {#syscall,    #name,        !__builtin_strcmp(#syscall, #name), x86_64, aarch64, \
     CALL_##kind, {__VA_ARGS__}},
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
    struct call_spec spec = {.kind = row->kind};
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
