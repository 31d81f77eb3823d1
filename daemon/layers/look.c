#include "look.h"

#include "daemon/kernel/syscalls.h"
#include "daemon/kernel/wait_calls.h"

#include <poll.h>

static void add_path(int memory, uint64_t address, struct thread_look *look)
{
    struct path_bytes *path = &look->site.target.path;
    char *typed = look->path + path->walked;
    ssize_t size = pread(memory, typed, TYPED_PATH_MAX, address);
    const char *end = size > 0 ? memchr(typed, '\0', size) : NULL;

    if (end)
        path->typed = end - typed + 1;
    else
        look->site.object = OBJECT_NONE; /* its folder alone would mislead */
}

int look_at_thread(int task, int memory, struct thread_look *look)
{
    int result = kernel_look(task, -1, look);

    if (result || look->site.nr < 0)
        return result;
    const struct syscall_row *row = syscall_row(look->site.nr);
    uint64_t path = row ? look->args[syscall_spec(row).target[0].path] : 0;
    uint64_t switches = look->switches;
    struct pollfd polled;

    if (path && look->site.object == OBJECT_FILE)
        add_path(memory, path, look);
    if (wait_role_of(look->site.nr) != WAITS_ON_POLL || look->args[2] != 1 ||
        pread(memory, &polled, sizeof(polled), look->args[1]) != sizeof(polled))
        return 0;
    result = kernel_look(task, polled.fd, look);
    return result || look->switches == switches ? result : look_at_thread(task, -1, look);
}
