#include "sessions.h"

#include "cgroup.h"
#include "cgroup_walk.h"
#include "config.h"
#include "daemon/kernel/hooks.h"
#include "daemon/kernel/sampler.h"
#include "daemon/layers/table.h"
#include "daemon/output/layouts.h"
#include "daemon/shards/shares.h"
#include "flight.h"
#include "history.h"
#include "idle_mark.h"
#include "lib/base/deadline.h"
#include "lib/options/settings.h"
#include "quotas.h"
#include "report.h"
#include "summary_writer.h"
#include "survey.h"

#include <malloc.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#define TICK_NS (100 * NS_PER_MS)
#define CALL_GRACE_NS TICK_NS        /* for calls in flight at a stop, before they are unfinished */
#define HOOK_LINGER_NS NS_PER_SECOND /* the next recording often follows at once */
#define SWEEP_NS NS_PER_SECOND
#define SHUTDOWN_NS (2 * OUTPUT_PATIENCE_NS)

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t list_changed = PTHREAD_COND_INITIALIZER;
static struct session *sessions;
static bool slot_taken[RECORDING_SLOTS];
static unsigned last_id;
static uint32_t last_serial;
static bool shutting_down, logging;
static uint64_t lost_by_ended;
static int ended_fd = -1;

void sessions_enable_log(void)
{
    logging = true;
}

int sessions_ended_fd(void)
{
    return ended_fd = ended_fd < 0 ? eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) : ended_fd;
}

static int check_room(const struct caller *caller, struct failure *failure)
{
    return shutting_down ? fail(failure, EBUSY, "the daemon is shutting down; try again")
                         : quotas_check_room(sessions, caller, failure);
}

int sessions_check_room(const struct caller *caller, struct failure *failure)
{
    if (quotas_memory_is_exceeded())
        return fail(failure, EUSERS,
                    "the daemon is at its memory limit; try later, or have memory_max raised");
    LOCKED(&mutex);

    return check_room(caller, failure);
}

/* A program has nothing to ask about the site's recordings, and so need never wait for us. */
static bool has_any_for_programs(void)
{
    for (struct session *session = sessions; session; session = session->next)
        if (!session->of_site)
            return true;
    return false;
}

static int add_session(struct session *session, const struct caller *caller,
                       const struct dft_message *settings, struct failure *failure)
{
    LOCKED(&mutex);
    int result = check_room(caller, failure);

    if (result)
        return result;
    while (!++last_serial || slot_taken[RECORDING_SLOT(last_serial)])
        ;
    slot_taken[RECORDING_SLOT(last_serial)] = true;
    session->id = ++last_id;
    struct recording *recording = session->recording = recording_new(
        last_serial, settings, session->layers, layers_wanted(settings) & ~session->layers);

    recording->layouts = recording->summary ? NULL : layouts_new(&caller->user, caller->proc);
    probe_set_init(&session->probes, last_serial, session->privileged || config.probe_user_mounts);
    recording_publish(recording);
    kernel_open_recording(&(struct recording_entry){
        .serial = last_serial,
        .owner_uid = caller->user.uid,
        .owner_gid = caller->user.gid,
        .privileged = caller->user.privileged ? PRIVILEGE_ROOT
                      : caller->is_site       ? PRIVILEGE_SITE
                                              : PRIVILEGE_NONE,
        .pid_depth = caller->status.depth,
        .share = session->share,
        .layers = session->layers,
        .min_wait_ns = recording->min_wait_ns,
        .sample_period_ns = session->sample_rate ? NS_PER_SECOND / session->sample_rate : 0,
        .is_summary = !!recording->summary,
        .summing = summing_for_kernel(&recording->summing, &recording->style),
    });
    quotas_share_processes(sessions, session);
    if (!session->of_site && !has_any_for_programs())
        idle_mark_set(false);
    DL_APPEND(sessions, session);
    quotas_limit_keeper(sessions, session);
    return 0;
}

static void acquire_layers(struct session *session, const struct dft_message *settings)
{
    unsigned rate = strtoul(dft_message_get(settings, "sample_rate") ?: "0", NULL, 10);

    session->layers = layers_acquire(layers_wanted(settings));
    if (!(session->layers & LAYER_BIT(STACKS)) || !rate)
        return;
    if (!sampler_hold(rate)) {
        session->sample_rate = rate;
    } else {
        layers_release(LAYER_BIT(STACKS));
        session->layers &= ~LAYER_BIT(STACKS);
    }
}

static void release_capture(const struct session *session)
{
    if (session->sample_rate)
        sampler_drop(session->sample_rate);
    layers_release(session->layers);
    hooks_release();
    shares_release(session->share);
}

static void *supervise(void *argument);

int session_create(const struct caller *caller, const char *target, uint64_t tenant,
                   struct agent *agent, const struct dft_message *settings,
                   struct session **created, struct failure *failure)
{
    AUTO_SESSION struct session *session = NEW(struct session);

    *session = (struct session){
        .uid = caller->is_site ? 0 : caller->user.uid,
        .privileged = caller->user.privileged || caller->is_site,
        .of_site = caller->is_site,
        .io = equals(dft_message_get(settings, "io"), "1"),
        .target = copy_string(target),
        .output = settings_prefix(settings),
        .spool = agent->spool ? copy_string(agent->spool) : NULL,
        .cgroup_fd = -1,
        .flight = flight_new(settings),
        .references = 1,
    };
    condition_init(&session->changed);
    int result = sessions_check_room(caller, failure)
                     ?: shares_acquire(session->privileged ? tenant : session->uid, failure);

    if (result < 0)
        return result;
    session->share = result;
    if ((result = hooks_acquire(failure))) {
        shares_release(session->share);
        return result;
    }
    acquire_layers(session, settings);
    if ((result = add_session(session, caller, settings, failure))) {
        release_capture(session);
        hooks_detach_if_idle(0);
        return result;
    }
    *created = session_hold(session);
    summary_writer_name_user(session, tenant);
    if (!session->recording->summary)
        shares_wake();
    struct output *output = NULL;

    result = output_open(&session->recording->outbox, agent,
                         equals(dft_message_get(settings, "compress"), "1"), &output);
    recording_set_output(session->recording, output);
    result = result ?: flight_start(session);
    result = result ?: start_thread("dft-session", supervise, session);
    if (result) {
        session_request_stop(session, "failed");
        session_run(session);
        supervise(session);
    }
    session = NULL; /* the supervisor's */
    return result ? fail(failure, EUSERS, "the daemon cannot start a thread: %s; try later",
                         strerror(-result))
                  : 0;
}

void session_run(struct session *session)
{
    LOCKED(&mutex);

    if (logging && !session->stop_reason)
        say("start: recording %u, uid %u, target %s, output %s%s%s", session->id, session->uid,
            session->target, session->output, session->spool ? ", spool " : "",
            session->spool ?: "");
    STORE(session->running, true);
    pthread_cond_broadcast(&session->changed);
}

void session_abandon(struct session *session)
{
    session_request_stop(session, "failed");
    session_run(session);
    session_wait(session, UINT64_MAX);
}

/* Why the recording should end now, if it should. A cgroup tree may be huge, so no lock is held for
 * that. */
static const char *reason_to_end(struct session *session)
{
    struct recording *recording = session->recording;
    uint64_t age_ns = now_ns() - recording->start_ns;
    const struct limits *limits = &config.limits;

    /* A cgroup may be empty at first, and waits. */
    if (!LOAD(session_entry(session)->processes) &&
        (session->cgroup_fd < 0 ||
         cgroup_is_spent(session->cgroup_fd, LOAD(recording->ledger.processes))))
        return "exited";
    if (session->duration_ns && age_ns >= session->duration_ns)
        return "duration";
    if (!session->privileged && limits->duration_ns && age_ns >= limits->duration_ns)
        return "limits.duration";
    bool short_of_memory = quotas_memory_is_exceeded();
    LOCKED(&mutex);

    if (!session->privileged && limits->trace_bytes &&
        quotas_has_most_bytes_over(sessions, session))
        return "limits.trace_bytes";
    if (quotas_has_most_memory_over(sessions, session))
        return "limits.memory";
    return short_of_memory && quotas_is_heaviest(sessions, session) ? "memory_max" : NULL;
}

/* Waits for a tick. False once the recording is to close. */
static bool keeps_running(struct session *session)
{
    LOCKED(&mutex);

    if (!session->running || !session->stop_reason || session->pins)
        wait_at_most(&session->changed, &mutex, TICK_NS);
    if (!session->running)
        return true;
    quotas_share_processes(sessions, session);
    quotas_limit_keeper(sessions, session);
    session->closing = session->stop_reason;
    return !session->closing || session->pins;
}

/* Returns how many of its processes were still running. */
static unsigned stop_hooks_for(struct session *session)
{
    struct recording *recording = session->recording;
    uint64_t deadline_ns = now_ns() + CALL_GRACE_NS;
    const struct process_entry *process;
    unsigned running = 0;

    /* One instant for all its processes, however long the rest takes. */
    STORE(recording->stop_ns, now_ns());
    kernel_close_recording(recording->serial);
    if (session->cgroup_fd >= 0)
        kernel_unwatch_cgroup(recording->serial);
    close_fd(&session->cgroup_fd);
    foreach_process_of (recording, process, recording->serial) {
        running += kernel_runs_in(process, recording->serial);
        if (LOAD(process->admitted) >> (kernel_place_of(process, recording->serial) & 7) & 1)
            kernel_admit(process->serial, recording->serial, 0);
    }
    while (running && pending_any(recording) && now_ns() < deadline_ns)
        usleep(1000);
    foreach_process_of (recording, process, recording->serial)
        kernel_dismiss(process->serial, recording->serial);
    return running;
}

static char *finish(struct session *session)
{
    struct recording *recording = session->recording;

    summary_writer_measure_threads(session);
    unsigned running = stop_hooks_for(session);
    json_t *stalls = NULL;

    if (running) {
        shares_catch_up(recording->serial);
        CLEANUP(pending_free) struct pending_call *calls = survey_pending(session);

        stalls = report_stalls(session, calls);
        if (calls)
            shares_visit_recording(recording->serial, pending_write, calls);
        CLEANUP(sleepers_free) struct sleeper *sleepers = survey_sleepers(session);

        if (session->layers & LAYER_BIT(WAITS))
            shares_visit_recording(recording->serial, waits_conclude, sleepers);
    }
    shares_end_recording(recording->serial);
    recording_unpublish(recording);
    /* Again, for a child that was forked just then. */
    while (LOAD(session_entry(session)->processes))
        shares_end_recording(recording->serial);
    session->has_mixed_users = LOAD(kernel_share(session->share)->is_mixed);
    release_capture(session);
    flight_finish(session);
    summary_writer_finish(session);
    recording_set_output(recording, NULL);
    outbox_close(&recording->outbox, OUTPUT_PATIENCE_NS);
    return report_summary(session, session->stop_reason, running, stalls);
}

static void publish_summary(struct session *session, char *summary)
{
    LOCKED(&mutex);
    struct ledger *ledger = &session->recording->ledger;

    if (logging && !equals(session->stop_reason, "failed"))
        say("stop: recording %u, uid %u, target %s, output %s, reason %s, %lu events, %lu lost",
            session->id, session->uid, session->target, session->output, session->stop_reason,
            ledger->total.events - ledger->unwritten, ledger->lost + ledger->unwritten);
    for (size_t i = 0; logging && i < json_array_size(ledger->problems); i++)
        say("recording %u: %s", session->id,
            json_string_value(json_array_get(ledger->problems, i)));
    if (logging && !session->of_site && !equals(session->stop_reason, "failed") &&
        !equals(session->stop_reason, "stopped"))
        history_add(session, summary);
    session->summary = summary;
    lost_by_ended += ledger->lost + ledger->unwritten;
    slot_taken[RECORDING_SLOT(session->recording->serial)] = false;
    DL_DELETE(sessions, session);
    if (!has_any_for_programs() && !shutting_down)
        idle_mark_set(true);
    pthread_cond_broadcast(&session->changed);
    pthread_cond_broadcast(&list_changed);
    eventfd_write(ended_fd, 1);
}

static void tend_probes_now(void *argument)
{
    struct session *session = argument;

    probe_set_follow(&session->probes, LOAD(session->cgroup_fd) >= 0);
    probe_set_collect(&session->probes);
    STORE(session->is_probing, false);
    session_drop(&session);
}

/* Apart, so that a hung process or library cannot keep the recording from ending. */
static void tend_probes(struct session *session)
{
    if (LOAD(session->running) && !session->recording->summary &&
        probe_set_needs_tending(&session->probes, session->cgroup_fd >= 0) &&
        !__atomic_exchange_n(&session->is_probing, true, __ATOMIC_ACQ_REL))
        finishes_within(TICK_NS, session->uid, tend_probes_now, NULL, session_hold(session));
}

/* For all recordings, by whichever comes first. */
static void sweep_if_due(const struct session *session)
{
    static uint64_t last_ns;
    uint64_t seen_ns = LOAD(last_ns), time_ns = now_ns();

    if (time_ns - MAX(seen_ns, session->recording->start_ns) >= SWEEP_NS &&
        __atomic_compare_exchange_n(&last_ns, &seen_ns, time_ns, false, __ATOMIC_RELAXED,
                                    __ATOMIC_RELAXED))
        kernel_sweep();
}

static void *supervise(void *argument)
{
    struct session *session = argument;

    while (keeps_running(session)) {
        const char *reason = LOAD(session->running) ? reason_to_end(session) : NULL;

        if (reason)
            session_request_stop(session, reason);
        sweep_if_due(session);
        tend_probes(session);
        summary_writer_tend(session);
    }
    flight_close(session);
    publish_summary(session, finish(session));
    /* Detaching is slow, so it comes after the reply. */
    probe_set_release(&session->probes);
    session_drop(&session);
    usleep(HOOK_LINGER_NS / 1000);
    hooks_detach_if_idle(HOOK_LINGER_NS);
    if (!hooks_attached())
        malloc_trim(0);
    return NULL;
}

/* The first reason stands, and the supervisor then reads it with no lock. */
static void set_stop_reason(struct session *session, const char *reason)
{
    if (!session->stop_reason)
        session->stop_reason = reason;
    pthread_cond_broadcast(&session->changed);
}

void session_request_stop(struct session *session, const char *reason)
{
    LOCKED(&mutex);

    set_stop_reason(session, reason);
}

const char *session_wait(struct session *session, uint64_t timeout_ns)
{
    LOCKED(&mutex);
    uint64_t start_ns = now_ns();

    for (uint64_t waited = 0; !session->summary && waited < timeout_ns;
         waited = now_ns() - start_ns)
        wait_at_most(&session->changed, &mutex, MIN(timeout_ns - waited, 3600 * NS_PER_SECOND));
    return session->summary;
}

bool session_is_stopping(struct session *session)
{
    LOCKED(&mutex);

    return session->stop_reason;
}

bool session_pin(struct session *session)
{
    LOCKED(&mutex);

    session->pins += !session->closing;
    return !session->closing;
}

void session_unpin(struct session *session)
{
    LOCKED(&mutex);

    if (--session->pins == 0 && session->closing)
        pthread_cond_broadcast(&session->changed);
}

struct session **sessions_of_process(int proc, uint32_t *serial)
{
    struct session **list = must(calloc(PLACES + 1, sizeof(*list)));
    int found = kernel_find(proc);
    const struct process_entry *entry = found > 0 ? kernel_process(found) : NULL;
    LOCKED(&mutex);
    size_t count = 0;

    *serial = found;
    for (struct session *session = sessions; session && entry; session = session->next)
        if (count < PLACES && !session->of_site &&
            kernel_runs_in(entry, session->recording->serial))
            list[count++] = session_hold(session);
    return list;
}

struct session **sessions_visible_to(const struct caller *caller)
{
    struct session **list = must(calloc(RECORDING_SLOTS + 1, sizeof(*list)));
    LOCKED(&mutex);
    size_t count = 0;

    for (struct session *session = sessions; session; session = session->next)
        if (session->running &&
            (!caller || caller_may_see(caller, session->uid, session->privileged)))
            list[count++] = session_hold(session);
    return list;
}

void sessions_drop_list(struct session ***list)
{
    for (size_t i = 0; *list && (*list)[i]; i++)
        session_drop(&(*list)[i]);
    free(*list);
}

unsigned sessions_count(void)
{
    LOCKED(&mutex);
    struct session *session;
    unsigned count;

    DL_COUNT(sessions, session, count);
    return count;
}

uint64_t sessions_lost_events(void)
{
    LOCKED(&mutex);
    uint64_t lost = lost_by_ended;

    for (struct session *session = sessions; session; session = session->next)
        lost += LOAD(session->recording->ledger.lost) + LOAD(session->recording->ledger.unwritten);
    return lost;
}

void sessions_shut_down(void)
{
    LOCKED(&mutex);
    uint64_t deadline_ns = now_ns() + SHUTDOWN_NS;

    shutting_down = true;
    idle_mark_set(false); /* systemd may keep the socket for a release that knows no mark */
    condition_init(&list_changed); /* no one else waits on it */
    for (struct session *session = sessions; session; session = session->next)
        set_stop_reason(session, "shutdown");
    while (sessions && now_ns() < deadline_ns)
        wait_at_most(&list_changed, &mutex, TICK_NS);
}
