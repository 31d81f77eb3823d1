#include "family.h"

#include "cgroup_walk.h"
#include "lib/base/hash_table.h"

#include <fcntl.h>

/* The processes that had one parent, when /proc was read. */
struct brood {
    uint64_t parent;
    struct child {
        struct child *prev, *next;
        pid_t pid;
    } * children;
    UT_hash_handle hh;
};

static int add_member(int proc, void *argument)
{
    struct family *family = argument;
    struct proc_status status;

    if (proc_read_status(proc, &status) || status.tgid == family->asker ||
        status.tgid == getpid() || status.ppid == getpid())
        return 0;
    family->is_cut = family->count == FAMILY_MAX;
    if (!family->is_cut)
        family->procs[family->count++] = fcntl(proc, F_DUPFD_CLOEXEC, 0);
    return family->is_cut;
}

static struct brood *list_broods(void)
{
    AUTO_CLOSEDIR DIR *all = opendir("/proc");
    struct brood *broods = NULL, *brood;
    struct proc_status status;

    for (pid_t pid; (pid = proc_next_id(all));) {
        AUTO_CLOSE int proc = proc_open(pid);

        if (proc_read_status(proc, &status))
            continue;
        TABLE_FIND(broods, status.ppid, brood);
        if (!brood) {
            brood = NEW(struct brood);
            brood->parent = status.ppid;
            TABLE_ADD(broods, parent, brood);
        }
        struct child *child = NEW(struct child);

        child->pid = pid;
        DL_APPEND(brood->children, child);
    }
    return broods;
}

static void add_children(struct family *family, int parent, struct brood *broods)
{
    struct proc_status own, status;
    struct brood *brood = NULL;

    if (!proc_read_status(parent, &own))
        TABLE_FIND(broods, own.tgid, brood);
    for (struct child *child = brood ? brood->children : NULL; child; child = child->next) {
        AUTO_CLOSE int proc = proc_open(child->pid);

        /* Either pid may be a stranger's by now. */
        if (!proc_read_status(proc, &status) && status.ppid == own.tgid &&
            !faccessat(parent, "stat", F_OK, 0) && add_member(proc, family))
            return;
    }
}

void family_add_tree(struct family *family, int proc)
{
    struct brood *broods = list_broods();
    struct child *child, *later;

    add_member(proc, family);
    for (size_t i = 0; i < family->count && !family->is_cut; i++)
        add_children(family, family->procs[i], broods);
    for (struct brood *brood = broods; brood; brood = brood->hh.next)
        DL_FOREACH_SAFE (brood->children, child, later)
            free(child);
    TABLE_FREE(broods);
}

int family_add_cgroup(struct family *family, int cgroup)
{
    int result = cgroup_each_process(cgroup, add_member, family);

    return result < 0 ? result : 0;
}

void family_close(struct family *family)
{
    while (family->count)
        close_fd(&family->procs[--family->count]);
}
