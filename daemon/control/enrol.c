#include "enrol.h"

#include "cgroup_walk.h"
#include "daemon/capture/identity.h"
#include "daemon/kernel/hooks.h"
#include "daemon/shards/shares.h"
#include "jobs.h"
#include "lib/base/deadline.h"

#include <fcntl.h>
#include <sys/stat.h>

#define FIRST_PID_NAMESPACE 0xeffffffc
#define SCANS_MAX 64
#define LOOK_PATIENCE_NS (5 * NS_PER_SECOND)

/* Reading new members' names and libraries, which may lie on the very file system that hangs. */
struct look {
    struct session *session;
    struct credentials user;
    struct newcomer {
        struct newcomer *prev, *next;
        int proc;
        uint32_t serial;
        struct identity *identity; /* or NULL */
    } * newcomers;
    struct failure failure;
};

struct scan {
    struct session *session;
    const struct caller *caller;
    struct dft_message *reply;
    struct seen_process {
        uint64_t pid;
        int proc;
        UT_hash_handle hh;
    } * tree;
    struct newcomer *newcomers;
    unsigned denied, busy;
};

int enrol_check_target(int proc, struct failure *failure)
{
    struct proc_status status = {};
    struct stat space;

    proc_read_status(proc, &status);
    if (status.tgid == getpid())
        return fail(failure, EPERM, "the daemon cannot record itself; give another pid");
    if (status.tgid == 1 && !fstatat(proc, "ns/pid", &space, 0) &&
        space.st_ino == FIRST_PID_NAMESPACE)
        return fail(
            failure, EPERM,
            "pid 1 is the whole node, and there is no trace-everything mode; give a job's pid");
    return 0;
}

/* Root may find several users' jobs under one target. Each is captured in its user's share. */
static int join_in_share(const struct session *session, int proc)
{
    struct proc_status status;
    struct failure ignored;
    bool is_users = session->privileged && !proc_read_status(proc, &status) && status.euid;
    int own = is_users && kernel_find(proc) < 0 ? shares_acquire(status.euid, &ignored) : -1;
    int serial =
        kernel_join(proc, session->recording->serial, own < 0 ? session->share : (unsigned)own);

    if (own >= 0)
        shares_release(own); /* the process keeps it open */
    return serial;
}

int enrol_process(struct session *session, const struct caller *caller, int proc, uint16_t layers,
                  struct failure *failure)
{
    uint32_t recording = session->recording->serial;
    int serial = join_in_share(session, proc);

    if (serial == -EEXIST)
        return fail(failure, EEXIST, "the process is in this recording already");
    if (serial == -EMLINK)
        return fail(failure, EBUSY,
                    "the process is already in as many recordings as it can be: %d, and %d more of "
                    "root's, from the daemon's pid namespace and one other; stop one first",
                    UNPRIVILEGED_PLACES, PLACES - UNPRIVILEGED_PLACES);
    if (serial == -ENOSPC)
        return fail(failure, EUSERS,
                    "the limit on recorded processes is reached; stop a recording, or have "
                    "limits.processes raised");
    if (serial < 0)
        return fail(failure, ESRCH,
                    "no such process any more, or it is a kernel thread; check the pid with ps");
    /* Again, now that the exec hook watches it: it may have run a setuid program since. */
    bool allowed = caller_may_trace(caller, proc);

    if (allowed)
        kernel_admit(serial, recording, layers);
    else
        shares_end_member(serial, recording);
    return allowed
               ? serial
               : fail(failure, EPERM,
                      "permission denied: the process has gained privilege; ask root to trace it");
}

/* Its first syscall tells us too, but an idle parent, or a rank that spins, may make none. */
static void read_identity(struct newcomer *newcomer, uint32_t recording)
{
    const struct process_entry *entry = kernel_process(newcomer->serial);
    struct identity identity;

    if (!entry || !identity_from_proc(&identity, newcomer->proc) ||
        !kernel_vouches_for(newcomer->proc, newcomer->serial, recording))
        return;
    app_name_note(newcomer->serial, entry->parent, &identity.app);
    newcomer->identity = memcpy(NEW(struct identity), &identity, sizeof(identity));
}

/* What the kernel has said meanwhile is newer. */
static void identify(struct member *member, void *newcomers)
{
    struct newcomer *newcomer;

    DL_FOREACH (member->command ? NULL : newcomers, newcomer)
        if (newcomer->serial == member->process->serial && newcomer->identity)
            member_identify(member, newcomer->identity);
}

static void add_newcomer(struct scan *scan, int proc, uint32_t serial)
{
    struct newcomer *newcomer = NEW(struct newcomer);

    *newcomer = (struct newcomer){.proc = fcntl(proc, F_DUPFD_CLOEXEC, 0), .serial = serial};
    DL_APPEND(scan->newcomers, newcomer);
}

static void take_look(void *argument)
{
    struct look *look = argument;
    uint32_t recording = look->session->recording->serial;
    struct newcomer *newcomer;

    DL_FOREACH (look->newcomers, newcomer)
        read_identity(newcomer, recording);
    shares_visit_recording(recording, identify, look->newcomers);
    DL_FOREACH (look->newcomers, newcomer) {
        struct credentials owner = look->user;
        struct stat status;

        if (owner.privileged && fstat(newcomer->proc, &status) == 0)
            owner = (struct credentials){.uid = status.st_uid, .gid = status.st_gid};
        if (!look->session->recording->summary &&
            kernel_vouches_for(newcomer->proc, newcomer->serial, recording))
            probe_set_attach(&look->session->probes, newcomer->proc, newcomer->serial, ANY_ADDRESS,
                             &owner, &look->failure);
    }
}

static void free_look(void *argument)
{
    struct look *look = argument;
    struct newcomer *newcomer, *following;

    DL_FOREACH_SAFE (look->newcomers, newcomer, following) {
        close_fd(&newcomer->proc);
        free(newcomer->identity);
        free(newcomer);
    }
    session_drop(&look->session);
    free(look->user.groups);
    free(look);
}

static void look_into_newcomers(struct scan *scan)
{
    const struct credentials *user = &scan->caller->user;
    struct look *look = NEW(struct look);
    size_t size = user->group_count * sizeof(gid_t);

    *look = (struct look){session_hold(scan->session), *user, scan->newcomers, {}};
    look->user.groups = memcpy(must(malloc(size + 1)), user->groups, size);
    if (!finishes_within(LOOK_PATIENCE_NS, user->uid, take_look, free_look, look)) {
        dft_message_add(scan->reply, "warning",
                        "the program's libraries are slow to read; I/O is being recorded, and "
                        "regions will be once that file system answers");
        return;
    }
    if (look->failure.error)
        dft_message_add(scan->reply, "warning", look->failure.text);
    free_look(look);
}

/* Returns whether it was new to the recording. */
static bool take_in(struct scan *scan, int proc)
{
    struct failure failure;
    int known = kernel_find(proc);

    if (known > 0 && kernel_place_of(kernel_process(known), scan->session->recording->serial) >= 0)
        return false;
    int result = !caller_may_trace(scan->caller, proc)
                     ? -EPERM
                     : enrol_process(scan->session, scan->caller, proc,
                                     session_layers(scan->session, true, true), &failure);
    char link[8];

    scan->denied +=
        result == -EPERM && proc_read_link(proc, "ns/mnt", link, sizeof(link)) > 0; /* no zombie */
    scan->busy += result == -EBUSY;
    if (result > 0)
        add_newcomer(scan, proc, result);
    return result > 0;
}

static void add_to_tree(struct scan *scan, pid_t pid, int proc)
{
    struct seen_process *seen = NEW(struct seen_process);

    *seen = (struct seen_process){.pid = pid, .proc = fcntl(proc, F_DUPFD_CLOEXEC, 0)};
    TABLE_ADD(scan->tree, pid, seen);
}

/* Once a member has been reaped, its pid may be a stranger's. */
static bool is_in_tree(const struct scan *scan, pid_t pid)
{
    struct seen_process *seen;

    TABLE_FIND(scan->tree, pid, seen);
    return seen && faccessat(seen->proc, "stat", F_OK, 0) == 0;
}

/* Recording the daemon or its writers would feed on itself. */
static bool is_ours(const struct proc_status *status)
{
    return status->tgid == getpid() || status->ppid == getpid();
}

/* Returns whether the tree has grown in a way that the fork hook would not have followed. */
static bool scan_for_descendants(struct scan *scan)
{
    AUTO_CLOSEDIR DIR *all = opendir("/proc");
    struct proc_status status;
    bool grew = false;

    for (pid_t pid; (pid = proc_next_id(all));) {
        AUTO_CLOSE int proc = is_in_tree(scan, pid) ? -1 : proc_open(pid);

        if (proc < 0 || proc_read_status(proc, &status) || is_ours(&status) ||
            !is_in_tree(scan, status.ppid))
            continue;
        unsigned left_out = scan->denied + scan->busy;

        add_to_tree(scan, pid, proc);
        grew |= take_in(scan, proc) || left_out != scan->denied + scan->busy;
    }
    return grew;
}

static void end_scan(struct scan *scan)
{
    scan->session->left_out += scan->denied + scan->busy;
    if (scan->denied)
        dft_message_addf(scan->reply, "warning", "left out %u processes that you may not trace",
                         scan->denied);
    if (scan->busy)
        dft_message_addf(scan->reply, "warning",
                         "left out %u processes that are in too many other recordings", scan->busy);
    for (struct seen_process *seen = scan->tree; seen; seen = seen->hh.next)
        close_fd(&seen->proc);
    TABLE_FREE(scan->tree);
    if (scan->newcomers)
        look_into_newcomers(scan);
}

int enrol_tree(struct session *session, const struct caller *caller, int proc,
               struct dft_message *reply, struct failure *failure)
{
    CLEANUP(end_scan) struct scan scan = {.session = session, .caller = caller, .reply = reply};
    int serial = enrol_process(session, caller, proc, session_layers(session, true, true), failure);
    struct proc_status status;

    if (serial < 0)
        return serial;
    add_newcomer(&scan, proc, serial);
    if (proc_read_status(proc, &status))
        return 0;
    add_to_tree(&scan, status.tgid, proc);
    for (int i = 0; i < SCANS_MAX && scan_for_descendants(&scan); i++)
        ;
    return 0;
}

static int take_in_member(int proc, void *argument)
{
    struct scan *scan = argument;
    struct proc_status status;

    if (proc_read_status(proc, &status) || is_ours(&status) ||
        status.depth < scan->caller->status.depth)
        return 0;
    /* Every job holds some of Slurm's own, which are not worth a warning. */
    if (status.euid != 0 || scan->caller->user.uid == 0 || !job_of_session(scan->session))
        take_in(scan, proc);
    return 0;
}

int enrol_watch_cgroup(struct session *session, struct failure *failure)
{
    int result = hooks_follow_cgroups(failure);

    if (result)
        return result;
    if (kernel_watch_cgroup(session->recording->serial, session->cgroup_fd))
        return fail(failure, EBUSY,
                    "the cgroup is already in as many recordings as it can be; stop one first");
    return 0;
}

/* The hooks first, so that whatever the scan misses is new, and theirs. */
int enrol_cgroup(struct session *session, const struct caller *caller, struct dft_message *reply,
                 struct failure *failure)
{
    CLEANUP(end_scan) struct scan scan = {.session = session, .caller = caller, .reply = reply};
    int result = enrol_watch_cgroup(session, failure);

    if (result)
        return result;
    if (cgroup_each_process(session->cgroup_fd, take_in_member, &scan))
        return fail(failure, EPERM,
                    "a mount inside the cgroup hides its processes; unmount that, or use --pid");
    return 0;
}
