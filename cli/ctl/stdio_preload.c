#include "stdio_preload.h"

#include <libgen.h>

static char *wrapper_path(void)
{
    AUTO_FREE char *program = realpath("/proc/self/exe", NULL);

    return format_string("%s/lib/dftracer/libdftracer_stdio.so",
                         program ? dirname(dirname(program)) : "");
}

int stdio_preload_check(struct failure *failure)
{
    AUTO_FREE char *path = wrapper_path();

    if (access(path, R_OK))
        return fail(failure, ENOENT, "the stdio layer needs %s: %m; install dftracerd again", path);
    if (strpbrk(path, " :"))
        return fail(failure, EIO,
                    "the stdio layer cannot preload %s; install to a path with no space or colon",
                    path);
    return 0;
}

void stdio_preload_export(void)
{
    const char *others = getenv("LD_PRELOAD") ?: "";
    AUTO_FREE char *path = wrapper_path();
    AUTO_FREE char *all = format_string("%s%s%s", others, *others ? ":" : "", path);

    setenv("LD_PRELOAD", all, 1);
}
