/* members FOLDER: prints the pids that the daemon would find in a cgroup, then the outcome. */
#include "daemon/control/cgroup_walk.h"
#include "lib/base/proc.h"

#include <fcntl.h>

static int print_pid(int proc, void *argument)
{
    struct proc_status status;

    (void)argument;
    if (proc_read_status(proc, &status) == 0)
        printf("%d\n", status.tgid);
    return 0;
}

int main(int argc, char **argv)
{
    AUTO_CLOSE int cgroup = open(argv[argc - 1], O_RDONLY | O_DIRECTORY);

    printf("%d\n", cgroup_each_process(cgroup, print_pid, NULL));
    return 0;
}
