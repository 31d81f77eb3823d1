#include "python_hook.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int dft_export_python_hook(void)
{
    char program[PATH_MAX], archive[PATH_MAX + 32], *joined;
    const char *others = getenv("PYTHONPATH") ?: "";

    if (!realpath("/proc/self/exe", program))
        return -errno;
    snprintf(archive, sizeof(archive), "%s/lib/dftracer/markers.zip", dirname(dirname(program)));
    if (access(archive, R_OK) < 0)
        return -errno;
    /* An empty entry would put the working directory on the path. */
    if (asprintf(&joined, "%s%s%s", archive, *others ? ":" : "", others) < 0)
        return -ENOMEM;

    int error = setenv("PYTHONPATH", joined, 1) < 0 ? -errno : 0;
    free(joined);
    return error;
}
