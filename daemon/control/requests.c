#include "requests.h"

#include "cgroup.h"
#include "daemon/kernel/programs.h"
#include "enrol.h"
#include "flight.h"
#include "history.h"
#include "job_stacks.h"
#include "jobs.h"
#include "lib/base/values.h"
#include "library.h"
#include "peers.h"
#include "report.h"
#include "resolve.h"
#include "site.h"

#include <poll.h>

#define GRACE_MAX_NS (5 * NS_PER_SECOND)

static const char *field(const struct request *request, const char *key)
{
    return dft_message_get(request->fields, key);
}

static int open_target(struct request *request, char **description)
{
    const char *pid = field(request, "pid"), *cgroup = field(request, "cgroup");

    if (!pid == !cgroup)
        return fail(request->failure, EINVAL, "start needs either a pid or a cgroup");
    if (cgroup && field(request, "job")) {
        int result = job_describe(request, description);

        return result ?: cgroup_open(request->caller, cgroup, request->failure);
    }
    *description = format_string("%s %s", pid ? "pid" : "cgroup", pid ?: cgroup);
    if (cgroup)
        return cgroup_open(request->caller, cgroup, request->failure);
    AUTO_CLOSE int proc = caller_open_process(request->caller, pid, request->failure);

    if (proc < 0)
        return proc;
    int result =
        enrol_check_target(proc, request->failure) ?: peers_check_free(proc, request->failure);

    return result ?: take_fd(&proc);
}

static uint64_t tenant_of(const struct request *request, int target)
{
    struct proc_status status = {};

    if (field(request, "cgroup"))
        return request->caller->user.privileged ? cgroup_tenant(target) : request->caller->user.uid;
    proc_read_status(target, &status);
    return status.euid;
}

static int enrol_target(struct request *request, struct session *session, int *target)
{
    if (field(request, "cgroup")) {
        session->cgroup_fd = take_fd(target);
        if (field(request, "childless"))
            return enrol_watch_cgroup(session, request->failure);
        return enrol_cgroup(session, request->caller, request->reply, request->failure);
    }
    if (!field(request, "childless"))
        return enrol_tree(session, request->caller, *target, request->reply, request->failure);
    int serial = enrol_process(session, request->caller, *target,
                               session_layers(session, true, true), request->failure);

    if (serial == -EBUSY)
        job_name_holder(request, *target);
    return serial < 0 ? serial : 0;
}

/* Of the clients that name no revision, the first preloads only stdio and says nothing. */
static void warn_older_client(struct request *request, const struct dft_message *settings)
{
    dft_message_foreach (layer, settings, "preload")
        if (!field(request, "revision") && !equals(layer, "stdio"))
            dft_message_addf(request->reply, "warning",
                             "this dftracer-ctl is older than the service; unless its --help "
                             "names the %s layer, it lacks that layer's library, and the layer "
                             "stays empty",
                             layer);
}

static int handle_start(struct request *request)
{
    AUTO_SESSION struct session *session = NULL;
    CLEANUP(resolved_free) struct resolved resolved = NOT_RESOLVED;
    AUTO_FREE char *description = NULL;
    uint64_t duration_ns = 0;

    if (programs_absence())
        return fail(request->failure, programs_absence()->error, "%s", programs_absence()->text);
    if (field(request, "duration") &&
        (parse_duration(field(request, "duration"), &duration_ns) || !duration_ns))
        return fail(request->failure, EINVAL,
                    "the duration \"%.40s\" is no time; use seconds, or 500ms, 5m, 2h",
                    field(request, "duration"));
    /* First, so that a refusal leaves no folder behind. */
    AUTO_CLOSE int target = open_target(request, &description);
    int result = target < 0 ? target : sessions_check_room(request->caller, request->failure);

    result = result ?: resolve_settings(request, NULL, &resolved);
    result = result
                 ?: session_create(request->caller, description, tenant_of(request, target),
                                   &resolved.agent, &resolved.settings, &session, request->failure);
    if (result)
        return result;
    session->duration_ns = duration_ns;
    if ((result = enrol_target(request, session, &target))) {
        session_abandon(session);
        return result;
    }
    session_run(session);
    resolved_add_warnings(&resolved, request->reply);
    warn_older_client(request, &resolved.settings);
    flight_introduce(session, request->reply);
    dft_message_addf(request->reply, "id", "%u", session->id);
    session_drop(&request->connection->started);
    request->connection->started = session_hold(session);
    return 0;
}

static bool has_id(const struct session *session, const char *text)
{
    uint64_t id;

    return session && text && parse_count(text, &id) == 0 && id == session->id;
}

static bool answer_from_history(struct request *request, const char *text)
{
    uint64_t id;
    AUTO_FREE char *summary = parse_count(text, &id) ? NULL : history_take(request->caller, id);

    if (summary)
        dft_message_add(request->reply, "summary", summary);
    return summary;
}

static void answer_with_summary(struct request *request, struct session *session,
                                const char *summary)
{
    dft_message_add(request->reply, "summary", summary);
    free(history_take(request->caller, session->id));
}

/* Of several recordings of a process, root means its own, if it has any. */
static int list_of_process(struct request *request, const char *pid, struct session ***list)
{
    AUTO_CLOSE int proc = caller_open_process(request->caller, pid, request->failure);
    size_t count = 0;
    bool has_own = false;
    uint32_t serial;

    if (proc < 0)
        return proc;
    struct session **all = *list = sessions_of_process(proc, &serial);

    for (size_t i = 0; all[i]; i++)
        has_own |= all[i]->uid == request->caller->user.uid;
    for (size_t i = 0; all[i]; i++) {
        struct session *session = all[i];

        all[i] = NULL;
        if (caller_may_see(request->caller, session->uid, session->privileged) &&
            LOAD(session->running) && (!has_own || session->uid == request->caller->user.uid))
            all[count++] = session;
        else
            session_drop(&session);
    }
    return 0;
}

/* Fills in a NULL-terminated list. Another user's recording is as good as none. */
static int select_sessions(struct request *request, struct session ***selected)
{
    const char *id = field(request, "id"), *pid = field(request, "pid");
    const char *job = field(request, "job");
    size_t count = 0;

    if ((id || job) + !!pid + !!field(request, "all") != 1)
        return fail(request->failure, EINVAL, "name one recording's id, or a pid, a job, or all");
    int result = pid ? list_of_process(request, pid, selected) : 0;

    if (result)
        return result;
    struct session **list = *selected = pid ? *selected : sessions_visible_to(request->caller);

    for (size_t i = 0; list[i]; i++) {
        struct session *session = list[i];

        list[i] = NULL;
        if ((id ? has_id(session, id) : !session->of_site) &&
            (!job || job_has_session(job, session)))
            list[count++] = session;
        else
            session_drop(&session);
    }
    if (!count && has_id(request->connection->started, id))
        list[count++] = session_hold(request->connection->started);
    if (!count && id && (equals(field(request, "op"), "dump") || !answer_from_history(request, id)))
        return fail(request->failure, ENOENT,
                    "you have no recording %.40s; it may have ended: see `dftracer-ctl status`",
                    id);
    if (!count && job && !id)
        return fail(request->failure, ENOENT,
                    "you have no recording of job %.40s on this node; it may have ended: see "
                    "`dftracer-ctl status`",
                    job);
    if (!count && pid)
        return fail(request->failure, ENOENT,
                    "process %s is in no recording of yours; see `dftracer-ctl status`", pid);
    return 0;
}

static bool has_running_process(const struct session *session)
{
    const struct process_entry *entry;

    foreach_process_of (recording, entry, session->recording->serial)
        if (kernel_runs_in(entry, session->recording->serial))
            return true;
    return false;
}

static int handle_stop(struct request *request)
{
    AUTO_SESSIONS struct session **sessions = NULL;
    uint64_t grace_ns = 0;

    if (field(request, "grace") &&
        (parse_duration(field(request, "grace"), &grace_ns) || grace_ns > GRACE_MAX_NS))
        return fail(request->failure, EINVAL, "the grace must be a time of at most 5 s");
    int result = select_sessions(request, &sessions);
    uint64_t deadline_ns = now_ns() + grace_ns;

    if (result || !sessions)
        return result;
    for (size_t i = 0; sessions[i]; i++) {
        while (now_ns() < deadline_ns && has_running_process(sessions[i]))
            usleep(2000);
        session_request_stop(sessions[i], field(request, "grace") ? "command_ended" : "stopped");
    }
    for (size_t i = 0; sessions[i]; i++)
        answer_with_summary(request, sessions[i], session_wait(sessions[i], UINT64_MAX));
    return 0;
}

static bool client_has_left(int socket)
{
    return poll(&(struct pollfd){socket, 0, 0}, 1, 0) > 0;
}

static int handle_wait(struct request *request)
{
    AUTO_SESSIONS struct session **sessions = NULL;
    int result = select_sessions(request, &sessions);

    for (size_t i = 0; !result && sessions && sessions[i]; i++) {
        const char *summary;

        while (!(summary = session_wait(sessions[i], NS_PER_SECOND)))
            if (client_has_left(request->socket))
                return 0;
        answer_with_summary(request, sessions[i], summary);
    }
    return result;
}

static int handle_dump(struct request *request)
{
    AUTO_SESSIONS struct session **sessions = NULL;

    return select_sessions(request, &sessions)
               ?: flight_answer(sessions, request->reply, request->failure);
}

static int handle_status(struct request *request)
{
    AUTO_SESSIONS struct session **sessions = sessions_visible_to(request->caller);
    json_t *recordings = json_array();

    for (size_t i = 0; sessions[i]; i++)
        json_array_append_new(recordings,
                              report_live(sessions[i], session_is_stopping(sessions[i])));
    AUTO_FREE char *status = report_status(recordings, request->caller->user.privileged);

    dft_message_add(request->reply, "status", status);
    return 0;
}

/* For other daemons on this node. */
static int handle_find(struct request *request)
{
    AUTO_SESSIONS struct session **sessions = NULL;
    int result = list_of_process(request, field(request, "pid") ?: "", &sessions);

    if (!result && sessions[0])
        dft_message_addf(request->reply, "id", "%u", sessions[0]->id);
    return result;
}

static const struct {
    const char *op;
    int (*handle)(struct request *request);
    bool on_beacons;
} handlers[] = {
    {"start", handle_start, false},       {"stop", handle_stop, false},
    {"wait", handle_wait, false},         {"status", handle_status, false},
    {"find", handle_find, true},          {"hello", library_hello, true},
    {"init", library_init, true},         {"finalize", library_finalize, true},
    {"stacks", job_stacks_answer, false}, {"dump", handle_dump, false},
    {"job", site_answer, false},
};

int request_handle(struct request *request)
{
    const char *op = field(request, "op");

    for (size_t i = 0; i < ARRAY_SIZE(handlers); i++)
        if (equals(op, handlers[i].op) &&
            (handlers[i].on_beacons || !request->connection->on_beacon))
            return handlers[i].handle(request);
    return fail(request->failure, EBADMSG,
                "this socket takes no request \"%.40s\"; the daemon is version " DFTRACERD_VERSION
                ", and may be older than the client",
                op ?: "");
}
