#include "greeters.h"

#include "daemon/capture/identity.h"
#include "daemon/shards/shares.h"
#include "enrol.h"
#include "sessions.h"

#define GENERATIONS_MAX 64

static int open_recorded_ancestor(pid_t pid)
{
    struct proc_status status;

    for (int i = 0; i < GENERATIONS_MAX; i++, pid = status.ppid) {
        AUTO_CLOSE int proc = proc_open(pid);

        if (proc_read_status(proc, &status))
            break;
        if (kernel_find(proc) > 0)
            return take_fd(&proc);
    }
    return -ESRCH;
}

void greeters_follow_ancestor(const struct caller *caller)
{
    AUTO_CLOSE int ancestor =
        kernel_find(caller->proc) > 0 ? -EEXIST : open_recorded_ancestor(caller->status.ppid);
    struct failure ignored;
    uint32_t serial;

    if (ancestor < 0)
        return;
    AUTO_SESSIONS struct session **sessions = sessions_of_process(ancestor, &serial);
    const struct process_entry *entry = kernel_process(serial);

    for (size_t i = 0; entry && sessions[i]; i++) {
        int place = kernel_place_of(entry, sessions[i]->recording->serial);

        if (place < 0 || sessions[i]->uid != caller->user.uid || !session_pin(sessions[i]))
            continue;
        enrol_process(sessions[i], caller, caller->proc, kernel_layers_at(entry, place), &ignored);
        session_unpin(sessions[i]);
    }
}

static void identify(struct member *member, void *identity)
{
    member_identify(member, identity);
}

void greeters_identify(const struct caller *caller)
{
    uint32_t serial;
    AUTO_SESSIONS struct session **sessions = sessions_of_process(caller->proc, &serial);
    const struct process_entry *entry = sessions[0] ? kernel_process(serial) : NULL;
    struct identity identity;

    if (!entry || !identity_from_proc(&identity, caller->proc))
        return;
    app_name_note(serial, entry->parent, &identity.app);
    for (size_t i = 0; sessions[i]; i++)
        shares_visit_member(serial, sessions[i]->recording->serial, identify, &identity);
}
