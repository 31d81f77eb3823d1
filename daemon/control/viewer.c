#include "viewer.h"

struct viewer viewer_of(const struct caller *caller)
{
    return (struct viewer){caller->user, caller->status.depth, proc_pid_namespace(caller->proc, 0)};
}

bool viewer_may_trace(const struct viewer *viewer, int proc)
{
    return caller_may_trace(&(struct caller){.user = viewer->user}, proc);
}

pid_t viewer_id_of(const struct viewer *viewer, int proc, const struct proc_status *status)
{
    int depth = viewer->depth;

    if (depth && (status->depth < depth || !viewer->pid_namespace ||
                  proc_pid_namespace(proc, status->depth - depth) != viewer->pid_namespace))
        return 0;
    return status->ids[depth];
}

pid_t viewer_translate(const struct viewer *viewer, pid_t pid)
{
    AUTO_CLOSE int proc = proc_open(pid);
    struct proc_status status;

    return proc_read_status(proc, &status) ? 0 : viewer_id_of(viewer, proc, &status);
}
