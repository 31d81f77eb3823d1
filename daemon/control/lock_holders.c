#include "lock_holders.h"

#include "daemon/output/activity.h"
#include "lib/base/hash_table.h"

#include <fcntl.h>
#include <limits.h>

#define MINOR_BITS 20 /* in the kernel's own device numbers */
#define LOCKS_MAX 65536
#define HELD_MARK "lock:\t"

/* A line of /proc/locks. The waiters for a lock follow it. */
struct lock {
    struct lock *next, *prev;
    bool is_waiting;
    char kind[16]; /* FLOCK, POSIX or OFDLCK */
    pid_t pid;     /* of whoever took it, which may since have passed it on and gone; or -1 */
    uint32_t device;
    uint64_t inode, start;
    bool is_traced; /* to `holder` */
    pid_t holder;
};

/* "12: -> POSIX  ADVISORY  WRITE 345 08:01:678 0 EOF" */
static bool parse_lock(char *line, struct lock *lock)
{
    char *words[6], *rest = NULL;

    *lock = (struct lock){};
    strtok_r(line, " ", &rest);
    for (size_t i = 0; i < ARRAY_SIZE(words); i += !equals(words[i], "->")) {
        if (!(words[i] = strtok_r(NULL, " ", &rest)))
            return false;
        lock->is_waiting |= equals(words[i], "->");
    }
    snprintf(lock->kind, sizeof(lock->kind), "%s", words[0]);
    lock->pid = strtol(words[3], NULL, 10);
    lock->device = strtoul(words[4], &rest, 16) << MINOR_BITS;
    lock->device |= strtoul(rest + !!*rest, &rest, 16);
    lock->inode = strtoull(rest + !!*rest, NULL, 10);
    lock->start = strtoull(words[5], NULL, 10);
    return true;
}

static void add_lock(struct lock_holders *holders, const struct lock *lock)
{
    struct lock *copy = NEW(struct lock);

    *copy = *lock;
    DL_APPEND(holders->locks, copy);
}

/* Only those that somebody waits for. */
static void read_locks(struct lock_holders *holders, uint64_t deadline_ns)
{
    AUTO_FCLOSE FILE *list = fopen("/proc/locks", "re");
    struct lock held = {.is_waiting = true}, lock;
    char line[256];

    holders->is_read = true;
    for (size_t kept = 0; list && kept < LOCKS_MAX && fgets(line, sizeof(line), list);) {
        if (!parse_lock(line, &lock))
            continue;
        if (!lock.is_waiting) {
            if (now_ns() >= deadline_ns && kept)
                break;
            held = lock;
            continue;
        }
        if (!held.is_waiting)
            add_lock(holders, &held);
        held.is_waiting = true;
        add_lock(holders, &lock);
        kept++;
    }
}

void lock_holders_free(struct lock_holders *holders)
{
    struct lock *lock, *following;

    DL_FOREACH_SAFE (holders->locks, lock, following)
        free(lock);
}

static const char *kind_waited_for(const struct seen_thread *thread)
{
    if (thread->site.nr == __NR_flock)
        return "FLOCK";
    if (thread->site.nr == __NR_fcntl && (int)thread->args[2] == F_SETLKW)
        return "POSIX";
    return thread->site.nr == __NR_fcntl && (int)thread->args[2] == F_OFD_SETLKW ? "OFDLCK" : NULL;
}

bool waits_for_file_lock(const struct seen_thread *thread)
{
    return kind_waited_for(thread);
}

static bool is_like(const struct lock *a, const struct lock *b)
{
    return equals(a->kind, b->kind) && a->device == b->device && a->inode == b->inode;
}

static bool descriptor_holds(int folder, const char *name, const struct lock *wanted)
{
    AUTO_FCLOSE FILE *info = proc_fopen(folder, name);
    struct lock lock;
    char line[256];

    while (info && fgets(line, sizeof(line), info))
        if (starts_with(line, HELD_MARK) && parse_lock(line + strlen(HELD_MARK), &lock) &&
            is_like(&lock, wanted) && lock.start == wanted->start)
            return true;
    return false;
}

/* Only descriptors of a file with that name are read: other kinds' fdinfo may wait for a lock. */
static bool process_holds(int proc, const struct lock *wanted, const char *file,
                          uint64_t deadline_ns)
{
    int fd = openat(proc, "fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSEDIR DIR *all = fd < 0 ? NULL : fdopendir(fd);
    char target[PATH_MAX], name[NAME_MAX + 16];

    for (struct dirent *entry; all && now_ns() < deadline_ns && (entry = readdir(all));) {
        snprintf(name, sizeof(name), "fdinfo/%s", entry->d_name);
        if (proc_read_link(fd, entry->d_name, target, sizeof(target)) > 0 && *target == '/' &&
            starts_with(basename(target), basename(file)) && descriptor_holds(proc, name, wanted))
            return true;
    }
    return false;
}

static pid_t id_if_holding(const struct viewer *viewer, pid_t pid, const struct lock *lock,
                           const char *file, uint64_t deadline_ns)
{
    AUTO_CLOSE int proc = proc_open(pid);
    struct proc_status status;

    if (proc_read_status(proc, &status) ||
        (!viewer->user.privileged && status.euid != viewer->user.uid) ||
        !process_holds(proc, lock, file, deadline_ns) || !viewer_may_trace(viewer, proc))
        return 0;
    return viewer_id_of(viewer, proc, &status);
}

/*
 * An flock or OFD lock belongs to an open file, and so to every process that has that. One of them
 * is sought among the viewer's, unless the process that took it is still there.
 */
static pid_t trace_holder(const struct viewer *viewer, const struct lock *lock, const char *file,
                          pid_t waiter, uint64_t deadline_ns)
{
    pid_t found =
        equals(lock->kind, "POSIX") || lock->pid > 0 ? viewer_translate(viewer, lock->pid) : 0;

    if (equals(lock->kind, "POSIX") || !file ||
        (found && id_if_holding(viewer, lock->pid, lock, file, deadline_ns)))
        return found;
    AUTO_CLOSEDIR DIR *all = opendir("/proc");
    pid_t heir = 0;

    for (pid_t pid; !heir && now_ns() < deadline_ns && (pid = proc_next_id(all));)
        if (pid != waiter)
            heir = id_if_holding(viewer, pid, lock, file, deadline_ns);
    return heir ?: id_if_holding(viewer, waiter, lock, file, deadline_ns) ?: found;
}

void lock_holders_name(struct lock_holders *holders, const struct viewer *viewer,
                       const struct glance *glance, const struct seen_thread *thread,
                       uint64_t deadline_ns, json_t *description)
{
    const char *kind = kind_waited_for(thread);
    struct lock wanted = {.device = thread->site.device, .inode = thread->site.inode};
    struct lock *held = NULL;
    pid_t waiter = glance->status.tgid, holder = 0;
    bool is_listed = false;

    if (!kind)
        return;
    if (!holders->is_read)
        read_locks(holders, deadline_ns);
    strcpy(wanted.kind, kind);
    for (struct lock *lock = holders->locks; lock; lock = lock->next) {
        held = lock->is_waiting ? held : lock;
        if (!held || !lock->is_waiting || !is_like(lock, &wanted) ||
            (lock->pid > 0 && lock->pid != waiter))
            continue;
        if (!held->is_traced)
            held->holder = trace_holder(viewer, held, thread->file, waiter, deadline_ns);
        held->is_traced = true;
        /* The list does not say which thread waits for which range. */
        if (is_listed && holder != held->holder)
            return;
        is_listed = true;
        holder = held->holder;
    }
    /* In a pid namespace, the kernel hides a lock whose taker has gone. */
    if (!is_listed && equals(kind, "FLOCK"))
        holder = trace_holder(viewer, &wanted, thread->file, waiter, deadline_ns);
    if (holder)
        set_count(description, "holder_pid", holder);
}
