#include "quotas.h"

#include "config.h"
#include "daemon/pfw/keeper.h"
#include "daemon/shards/shares.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/param.h>

#define RECORDINGS_CROWDED 768 /* from here on, a user gets only a few */
#define RECORDINGS_FEW 4
#define KEEPERS_PART 4 /* of a limit on memory. A dump may hold as much again */

uint64_t quotas_resident_bytes(void)
{
    AUTO_CLOSE int self = proc_open(getpid());
    struct proc_status status = {};

    proc_read_status(self, &status);
    uint64_t resident = proc_resident_bytes(self);

    return resident - MIN(resident, status.shared_memory);
}

bool quotas_memory_is_exceeded(void)
{
    if (!config.memory_max || quotas_resident_bytes() <= config.memory_max)
        return false;
    malloc_trim(0);
    return quotas_resident_bytes() > config.memory_max;
}

void quotas_share_processes(struct session *sessions, struct session *session)
{
    uint64_t others = 0, limit = session->privileged ? PROCESS_SLOTS : config.limits.processes;

    for (struct session *other = sessions; other && !session->privileged; other = other->next)
        if (other != session && other->uid == session->uid)
            others += LOAD(session_entry(other)->processes);
    kernel_limit_processes(session->recording->serial,
                           others < limit ? MIN(limit - others, PROCESS_SLOTS) : 0);
}

int quotas_check_room(struct session *sessions, const struct caller *caller,
                      struct failure *failure)
{
    bool is_roots = caller->user.privileged || caller->is_site;
    unsigned total = 0, own = 0;

    for (struct session *session = sessions; session; session = session->next) {
        total++;
        own += session->uid == caller->user.uid;
    }
    if (!is_roots && own >= config.limits.recordings)
        return fail(failure, EUSERS,
                    "you have reached the limit of %lu recordings; stop one, or have "
                    "limits.recordings raised",
                    config.limits.recordings);
    if (total >= (is_roots || own < RECORDINGS_FEW ? RECORDING_SLOTS : RECORDINGS_CROWDED))
        return fail(failure, EUSERS, "the node is at its limit, with %u recordings; stop one",
                    total);
    return 0;
}

static uint64_t memory_of_share(struct session *sessions, unsigned share, bool with_roots)
{
    uint64_t size = shares_memory(share);

    for (struct session *session = sessions; session; session = session->next)
        if (session->share == share && (with_roots || !session->privileged))
            size += recording_size(session->recording);
    return size;
}

/* Its memory is about to go, unless its output is slow: then the others must not wait for it. */
static bool has_just_stopped(const struct session *session)
{
    uint64_t stop_ns = LOAD(session->recording->stop_ns), time_ns = now_ns();

    return session->stop_reason && (stop_ns > time_ns || time_ns - stop_ns < 2 * NS_PER_SECOND);
}

/* A user's own go before root's of their job, and one at a time: that may be enough. */
static bool is_first_of_share(struct session *sessions, struct session *session)
{
    uint64_t own = recording_size(session->recording);

    for (struct session *other = sessions; other; other = other->next)
        if (other != session && other->share == session->share &&
            (other->stop_reason ? has_just_stopped(other)
                                : (other->privileged == session->privileged
                                       ? recording_size(other->recording) > own
                                       : session->privileged)))
            return false;
    return true;
}

bool quotas_is_heaviest(struct session *sessions, struct session *session)
{
    uint64_t own = memory_of_share(sessions, session->share, true);

    /* Also a share whose last recording has ended, and whose memory is about to go. */
    for (unsigned share = 0; share < SHARES_MAX; share++)
        if (share != session->share && memory_of_share(sessions, share, true) > own)
            return false;
    for (struct session *other = sessions; other; other = other->next)
        if (other->closing && has_just_stopped(other))
            return false;
    return is_first_of_share(sessions, session);
}

bool quotas_has_most_memory_over(struct session *sessions, struct session *session)
{
    return !session->privileged &&
           memory_of_share(sessions, session->share, false) > config.limits.memory &&
           is_first_of_share(sessions, session);
}

bool quotas_has_most_bytes_over(struct session *sessions, struct session *session)
{
    uint64_t own = LOAD(session->recording->ledger.trace_bytes), total = own;

    for (struct session *other = sessions; other; other = other->next) {
        if (other == session || other->uid != session->uid || other->stop_reason)
            continue;
        uint64_t bytes = LOAD(other->recording->ledger.trace_bytes);

        if (bytes > own)
            return false;
        total += bytes;
    }
    return total >= config.limits.trace_bytes;
}

void quotas_limit_keeper(struct session *sessions, struct session *session)
{
    struct keeper *keeper = session->recording->keeper;
    uint64_t own = 0, counted[SHARES_MAX + 1] = {}, shares = 0;

    if (!keeper)
        return;
    for (struct session *other = sessions; other; other = other->next) {
        if (!other->recording->keeper)
            continue;
        shares += !counted[other->share]++;
        own += other->share == session->share && !other->privileged;
    }
    uint64_t limit = keeper->asked_bytes;

    if (!session->privileged)
        limit = MIN(limit, config.limits.memory / KEEPERS_PART / (own ?: 1));
    if (config.memory_max)
        limit =
            MIN(limit, config.memory_max / KEEPERS_PART / (shares * counted[session->share] ?: 1));
    STORE(keeper->limit, limit);
}
