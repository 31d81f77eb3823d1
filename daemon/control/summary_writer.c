#include "summary_writer.h"

#include "daemon/kernel/hooks.h"
#include "daemon/recording/summarising.h"
#include "daemon/shards/shares.h"
#include "daemon/summary/summary.h"
#include "lib/base/proc.h"

#include <sys/param.h>

/* If the daemon dies, a job loses the last tenth of its time, within these limits. */
#define AGE_PART 10
#define PERIOD_MIN_NS NS_PER_SECOND
#define PERIOD_MAX_NS (30 * NS_PER_SECOND)

void summary_writer_name_user(const struct session *session, uint64_t tenant)
{
    const struct recording *recording = session->recording;
    uint32_t uid = session->privileged && tenant <= UINT32_MAX ? tenant : session->uid;

    if (recording->summary)
        summary_name_user(recording->summary, recording->has_job_uid ? recording->job_uid : uid);
}

static void measure_thread(int task, pid_t tid __attribute__((unused)), void *serial)
{
    kernel_measure_thread(task, *(uint32_t *)serial);
}

void summary_writer_measure_threads(const struct session *session)
{
    const struct recording *recording = session->recording;
    const struct process_entry *entry;

    if (!recording->summary)
        return;
    foreach_process_of (recording, entry, recording->serial) {
        uint32_t serial = entry->serial;
        AUTO_CLOSE int proc = proc_open(entry->daemon_pid);

        proc_each_thread(proc, measure_thread, &serial);
    }
}

static void write_summary(struct session *session, struct output *output, const char *reason)
{
    struct recording *recording = session->recording;
    const struct recording_entry *entry = session_entry(session);
    const struct omissions omissions = {
        LOAD(entry->refused) + LOAD(entry->privileged_execs) + session->left_out,
        LOAD(recording->ledger.unsupported), hooks_skipped() - recording->skipped_before};
    /* The job goes on after a shutdown, and so may its summary. */
    struct summary_text written = summary_write(recording->summary, &omissions, reason,
                                                reason && !equals(reason, "shutdown"));

    output_replace(output, written.text, written.size, reason ? written.calls : 0, reason);
    free(written.text);
}

static void settle_member(struct member *member, void *argument __attribute__((unused)))
{
    summarise_until_now(member);
}

void summary_writer_tend(struct session *session)
{
    struct recording *recording = session->recording;
    uint64_t time_ns = now_ns();

    if (!recording->summary || !LOAD(session->running) || time_ns < session->summary_due_ns ||
        LOAD(session->stop_reason))
        return;
    uint64_t period_ns = (time_ns - recording->start_ns) / AGE_PART;

    session->summary_due_ns =
        time_ns + (session->summary_period_ns ?: MIN(MAX(period_ns, PERIOD_MIN_NS), PERIOD_MAX_NS));
    summary_writer_measure_threads(session);
    shares_visit_recording(recording->serial, settle_member, NULL);
    /* A folder that hangs has one text waiting for it, and no more. */
    if (!outbox_queued_bytes(&recording->outbox))
        write_summary(session, recording->output, NULL);
}

void summary_writer_finish(struct session *session)
{
    struct recording *recording = session->recording;

    if (recording->summary && recording->output && !equals(session->stop_reason, "failed"))
        write_summary(session, recording->output, session->stop_reason);
}
