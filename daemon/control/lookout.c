#include "lookout.h"

#include "daemon/shards/shares.h"
#include "lib/base/deadline.h"
#include "lib/base/proc.h"
#include "survey.h"

#include <sys/param.h>

#define LOOK_LEAST_NS (200 * NS_PER_MS)
#define LOOK_MOST_NS (2 * NS_PER_SECOND)
#define IDLE_CPU_PART 20 /* a job that polls uses less than one part in this many of a CPU */
#define LIMIT_VARIABLE "SLURM_JOB_END_TIME="
#define LIMIT_LEAD_SECONDS 2
#define KILL_LAG_NS (180 * NS_PER_SECOND) /* Slurm looks every 30 s, and then waits KillWait */
#define SEARCHED_MAX 16
#define ENVIRONMENT_MAX (1 << 20)

static double in_seconds(uint64_t ns)
{
    return (double)ns / NS_PER_SECOND;
}

static uint64_t next_look(uint64_t threshold_ns)
{
    return now_ns() + MIN(MAX(threshold_ns / 4, LOOK_LEAST_NS), LOOK_MOST_NS);
}

/* Naming calls needs /proc, so that waits until the kernel's table has a new one that is slow. */
static void look_at_calls(struct lookout *lookout, struct session *session)
{
    struct recording *recording = session->recording;
    uint64_t slow_ns = recording->triggers->rules.slow_ns, time_ns = now_ns();

    if (time_ns < lookout->next_calls_ns || time_ns - recording->start_ns < slow_ns)
        return;
    lookout->next_calls_ns = next_look(slow_ns);
    /* The first survey is for calls from before the recording, which no table has. */
    if (lookout->surveyed_ns &&
        !pending_any_between(recording, lookout->surveyed_ns - slow_ns, time_ns - slow_ns))
        return;
    CLEANUP(pending_free) struct pending_call *calls = survey_pending(session);
    bool has_young_earlier_call = false;

    for (const struct pending_call *call = calls; call; call = call->next) {
        if (call->start_ns + slow_ns <= time_ns)
            triggers_fire(recording->triggers, TRIGGER_SLOW, call->start_ns + slow_ns,
                          "%s on %.300s has not returned after %.3f s in pid %u", call->row->name,
                          pending_data_path(call), in_seconds(time_ns - call->start_ns), call->pid);
        else
            has_young_earlier_call |= call->began_earlier;
    }
    lookout->surveyed_ns = has_young_earlier_call ? 0 : time_ns;
}

struct census {
    uint64_t cpu_ns;
    bool is_judged;
};

/* A batch script that waits for srun has its work in another recording, perhaps on other nodes. */
static struct census take_census(const struct session *session)
{
    bool is_batch = ends_with(session->target, " step batch");
    uint32_t serial = session->recording->serial;
    const struct process_entry *entry;
    struct census census = {};
    clockid_t clock;

    foreach_process_of (recording, entry, serial) {
        struct timespec used;

        if (!kernel_runs_in(entry, serial))
            continue;
        if (is_batch && strncmp(entry->comm, "srun", sizeof(entry->comm)) == 0)
            return (struct census){};
        census.is_judged = true;
        if (!clock_getcpuclockid(entry->daemon_pid, &clock) && !clock_gettime(clock, &used))
            census.cpu_ns += used.tv_sec * NS_PER_SECOND + used.tv_nsec;
    }
    return census;
}

/* A shard may be asleep, or behind, with the job's latest calls still in its ring. */
static uint64_t latest_progress(const struct session *session)
{
    shares_catch_up(session->recording->serial);
    return LOAD(session->recording->triggers->progress_ns);
}

static void look_for_silence(struct lookout *lookout, struct session *session, uint64_t since_ns)
{
    struct triggers *triggers = session->recording->triggers;
    uint64_t time_ns = now_ns();

    if (since_ns == lookout->silent_since_ns || time_ns < since_ns + triggers->rules.silence_ns ||
        latest_progress(session) != since_ns)
        return;
    if (!take_census(session).is_judged) {
        STORE(triggers->progress_ns, time_ns);
        return;
    }
    lookout->silent_since_ns = since_ns;
    triggers_fire(triggers, TRIGGER_SILENCE, time_ns,
                  "no file call and no region has ended for %.1f s",
                  in_seconds(time_ns - since_ns));
}

static void look_for_stall(struct lookout *lookout, struct session *session, uint64_t progress_ns)
{
    struct triggers *triggers = session->recording->triggers;
    uint64_t stall_ns = triggers->rules.stall_ns, time_ns = now_ns();

    if (time_ns < lookout->next_cpu_ns || time_ns < progress_ns + LOOK_LEAST_NS)
        return;
    lookout->next_cpu_ns = next_look(stall_ns);
    progress_ns = latest_progress(session);
    struct census census = take_census(session);
    /* A process that ends takes its time with it, so the difference wraps, and is progress. */
    bool has_moved = !census.is_judged || progress_ns > lookout->still_since_ns ||
                     census.cpu_ns - lookout->cpu_ns > stall_ns / IDLE_CPU_PART;

    if (!has_moved && time_ns - lookout->still_since_ns < stall_ns)
        return;
    if (!has_moved && !lookout->is_stalled)
        triggers_fire(triggers, TRIGGER_STALL, time_ns,
                      "the job has ended no file call or region, and has hardly run, for %.1f s",
                      in_seconds(time_ns - lookout->still_since_ns));
    lookout->is_stalled = !has_moved;
    lookout->still_since_ns = time_ns;
    lookout->cpu_ns = census.cpu_ns;
}

static uint64_t time_limit_of(const struct process_entry *entry, uint32_t recording)
{
    AUTO_CLOSE int proc = kernel_open_process(entry, recording);
    AUTO_FREE char *text = must(malloc(ENVIRONMENT_MAX));
    AUTO_FCLOSE FILE *file = proc < 0 ? NULL : proc_fopen(proc, "environ");
    size_t size = file ? fread(text, 1, ENVIRONMENT_MAX - 1, file) : 0;

    text[size] = '\0';
    /* It may have run a privileged program meanwhile. */
    if (!size || !kernel_vouches_for(proc, entry->serial, recording))
        return 0;
    for (const char *at = text; at < text + size; at += strlen(at) + 1)
        if (starts_with(at, LIMIT_VARIABLE))
            return MIN(strtoull(at + strlen(LIMIT_VARIABLE), NULL, 10), INT64_MAX);
    return 0;
}

struct search {
    struct lookout *lookout;
    struct session *session;
};

static void search_for_limit(void *argument)
{
    AUTO_FREE struct search *search = argument;
    uint32_t serial = search->session->recording->serial;
    const struct process_entry *entry;
    uint64_t limit = 0;
    int searched = 0;

    foreach_process_of (recording, entry, serial)
        if (!limit && searched++ < SEARCHED_MAX)
            limit = time_limit_of(entry, serial);
    STORE(search->lookout->time_limit, limit);
    STORE(search->lookout->is_searching, false);
    session_drop(&search->session);
}

/* Just before it, while the job's threads still show what they wait for. */
static void look_at_clock(struct lookout *lookout, struct session *session)
{
    struct triggers *triggers = session->recording->triggers;
    uint64_t time_ns = now_ns();

    if (!LOAD(lookout->is_searching) && !LOAD(lookout->time_limit) &&
        time_ns >= lookout->next_search_ns) {
        struct search *search = NEW(struct search);

        *search = (struct search){lookout, session_hold(session)};
        lookout->next_search_ns = next_look(time_ns - session->recording->start_ns);
        STORE(lookout->is_searching, true);
        finishes_within(LOOK_LEAST_NS, session->uid, search_for_limit, NULL, search);
    }
    uint64_t limit = LOAD(lookout->time_limit), now = time(NULL);

    if (!limit || lookout->has_passed_limit || now + LIMIT_LEAD_SECONDS < limit)
        return;
    lookout->has_passed_limit = true;
    /* One that is long past has been extended, and Slurm's signal will tell of the new one. */
    if (now > limit + KILL_LAG_NS / NS_PER_SECOND)
        return;
    STORE(triggers->kills_expected_ns, time_ns + KILL_LAG_NS);
    triggers_fire(triggers, TRIGGER_TIME_LIMIT, now_ns(), "the job is reaching its time limit");
}

void lookout_look(struct lookout *lookout, struct session *session)
{
    const struct triggers *triggers = session->recording->triggers;

    if (triggers->rules.time_limit)
        look_at_clock(lookout, session);
    if (triggers->rules.slow_ns)
        look_at_calls(lookout, session);
    if (triggers->rules.silence_ns)
        look_for_silence(lookout, session, LOAD(triggers->progress_ns));
    if (triggers->rules.stall_ns)
        look_for_stall(lookout, session, LOAD(triggers->progress_ns));
}
