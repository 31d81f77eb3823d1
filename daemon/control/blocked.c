#include "blocked.h"

#include "daemon/kernel/wait_calls.h"
#include "lock_holders.h"

#include <sys/socket.h>

#define PATIENCE_NS (500 * NS_PER_MS)
#define STALL_NS (100 * NS_PER_MS)
#define STANDSTILL_NS NS_PER_SECOND
#define LISTED_MAX 1000

enum concern { CONCERN_NONE, CONCERN_AT_STANDSTILL, CONCERN_ALWAYS };

struct roll {
    struct lock_holders holders;
    uint64_t deadline_ns;
    json_t *always, *at_standstill;
    bool is_moving;
};

/* A listener waits for work, and whoever waits on its standard input shows nothing of why. */
static bool waits_for_partner(const struct seen_thread *thread)
{
    const struct wait_site *site = &thread->site;

    if (site->object == OBJECT_PIPE)
        return site->nr != __NR_read || site->argument != STDIN_FILENO;
    return site->object == OBJECT_SOCKET && site->nr != __NR_accept && site->nr != __NR_accept4;
}

/* Pools of threads and of processes idle in the very calls that a deadlock hangs in. */
static enum concern concern_of(const struct glance *glance, const struct seen_thread *thread)
{
    const struct wait_site *site = &thread->site;
    enum wait_role role = wait_role_of(site->nr);
    bool is_main = thread->daemon_tid == glance->status.tgid;

    if (thread->asleep_for_ns < STALL_NS || !thread->has_user_stack)
        return CONCERN_NONE;
    if (site->nr == IN_FAULT || (thread->flags & WAIT_UNINTERRUPTIBLE) ||
        waits_for_file_lock(thread))
        return CONCERN_ALWAYS;
    if (thread->asleep_for_ns < STANDSTILL_NS)
        return CONCERN_NONE;
    /* Such as a FIFO, or a FUSE mount outside the data dirs; but no terminal. */
    bool is_on_file = thread->file && (!starts_with(thread->file, "/dev/") ||
                                       starts_with(thread->file, "/dev/shm/"));

    if (is_main &&
        ((thread->flags & WAIT_STOPPED) || is_on_file || (waits_for_partner(thread) && site->port)))
        return CONCERN_ALWAYS;
    if (role == WAITS_ON_POLL || role == WAITS_ON_ADDRESS)
        return is_main ? CONCERN_AT_STANDSTILL : CONCERN_NONE;
    return is_on_file || waits_for_partner(thread) ? CONCERN_AT_STANDSTILL : CONCERN_NONE;
}

static struct viewer owner_of(const struct session *session, int proc)
{
    const struct recording_entry *entry = session_entry(session);
    struct viewer owner = {
        {session->uid, entry->owner_gid, session->privileged, 0, NULL}, entry->pid_depth, 0};
    struct proc_status status;

    if (owner.depth && !proc_read_status(proc, &status))
        owner.pid_namespace = proc_pid_namespace(proc, status.depth - owner.depth);
    return owner;
}

static void add_process(struct roll *roll, const struct session *session,
                        const struct process_entry *entry)
{
    uint32_t serial = entry->serial, recording = session->recording->serial;
    uint32_t exec_id = LOAD(entry->exec_id);
    AUTO_CLOSE int proc = kernel_open_process(entry, recording);

    if (proc < 0 || !kernel_runs_in(entry, recording))
        return;
    struct viewer owner = owner_of(session, proc);
    AUTO_GLANCE struct glance *glance = glance_take(&owner, proc, false, roll->deadline_ns);

    if (!glance || !kernel_vouches_for(proc, serial, recording) || LOAD(entry->exec_id) != exec_id)
        return;
    for (size_t i = 0; i < glance->count; i++) {
        const struct seen_thread *thread = &glance->threads[i];
        enum concern concern = concern_of(glance, thread);
        json_t *list = concern == CONCERN_ALWAYS ? roll->always : roll->at_standstill;

        roll->is_moving |= thread->state != THREAD_ENDED && thread->asleep_for_ns < STANDSTILL_NS;
        if (concern == CONCERN_NONE || json_array_size(list) == LISTED_MAX)
            continue;
        json_t *description = glance_describe(glance, thread);

        lock_holders_name(&roll->holders, &owner, glance, thread, roll->deadline_ns, description);
        json_array_append_new(list, description);
    }
}

json_t *blocked_list(const struct session *session)
{
    struct roll roll = {.deadline_ns = now_ns() + PATIENCE_NS,
                        .always = json_array(),
                        .at_standstill = json_array()};
    const struct process_entry *entry;

    foreach_process_of (recording, entry, session->recording->serial)
        add_process(&roll, session, entry);
    if (!roll.is_moving)
        json_array_extend(roll.always, roll.at_standstill);
    json_decref(roll.at_standstill);
    lock_holders_free(&roll.holders);
    return roll.always;
}
