#include "stalls.h"

#include "daemon/meters/meters.h"
#include "daemon/shards/shares.h"
#include "lib/base/proc.h"
#include "sessions.h"
#include "survey.h"

#define STALL_NS NS_PER_SECOND

struct counted_thread {
    uint64_t daemon_tid;
    UT_hash_handle hh;
};

struct round {
    struct counted_thread *counted;
    const struct pending_call *calls; /* of the recording that is being visited */
    uint64_t time_ns;
};

/* Whoever waits for a lock, or for the other end of a FIFO, waits for a program and not a mount. */
static bool waits_for_program(const struct pending_call *call)
{
    AUTO_CLOSE int task = call->row->traits & TRAIT_OPENS ? proc_open(call->daemon_tid) : -1;
    char place[64] = "";

    if (task >= 0)
        proc_read(task, "wchan", place, sizeof(place));
    return equals(call->row->name, "flock") || equals(call->row->name, "fcntl") ||
           starts_with(place, "wait_for_partner") || starts_with(place, "fifo_open");
}

static bool is_stalled(const struct round *round, const struct pending_call *call)
{
    struct counted_thread *counted;

    TABLE_FIND(round->counted, call->daemon_tid, counted);
    return !counted && call->start_ns + STALL_NS <= round->time_ns && !waits_for_program(call);
}

static void count_of_member(struct member *member, void *argument)
{
    struct round *round = argument;

    for (const struct pending_call *call = round->calls; call; call = call->next) {
        const struct file *file = call->targets[!call->is_data[0]].file;

        if (call->process != member->process->serial || !is_stalled(round, call) ||
            !mount_choice_takes(&member->recording->mount_choice, file->names->kernel_path,
                                file->names->mount_length, file->fstype))
            continue;
        struct counted_thread *counted = NEW(struct counted_thread);

        counted->daemon_tid = call->daemon_tid;
        TABLE_ADD(round->counted, daemon_tid, counted);
        meters_note_stall(member, file, round->time_ns - call->start_ns);
    }
}

static void count_of_session(struct round *round, struct session *session)
{
    CLEANUP(pending_free) struct pending_call *calls = survey_pending(session);
    const struct pending_call *call = round->calls = calls;

    round->time_ns = now_ns();
    while (call && !is_stalled(round, call))
        call = call->next;
    if (call)
        shares_visit_recording(session->recording->serial, count_of_member, round);
}

void stalls_count(void)
{
    AUTO_SESSIONS struct session **sessions = sessions_visible_to(NULL);
    struct round round = {};

    /* The oldest first, since it has seen a call for longest. */
    for (size_t i = 0; sessions[i]; i++)
        if (!session_is_stopping(sessions[i]))
            count_of_session(&round, sessions[i]);
    TABLE_FREE(round.counted);
    meters_publish_stalls();
}
