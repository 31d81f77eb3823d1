#include "site_recording.h"

#include "config.h"
#include "daemon/meters/meters.h"
#include "daemon/summary/summary.h"
#include "enrol.h"
#include "lib/base/deadline.h"
#include "resolve.h"

#include <pwd.h>
#include <sys/random.h>

#define STUCK_AGENTS_MAX 16
#define NAME_PATIENCE_NS (5 * NS_PER_SECOND)
#define EXPIRY_SECONDS 900

/* systemd hides folders from us and makes the rest read-only, but sees them all itself. */
static int open_view_of_node(void)
{
    return proc_open(getppid() == 1 && getenv("INVOCATION_ID") ? 1 : getpid());
}

static int start_agent(struct dft_message *request, struct resolved *resolved,
                       struct failure *failure)
{
    AUTO_CLOSE int proc = open_view_of_node();

    if (overdue_work_of(0) >= STUCK_AGENTS_MAX)
        return fail(failure, EIO, "site.folder, %s, does not answer; check that file system",
                    config.site.folder);
    dft_message_add(request, "site_folder", config.site.folder);
    return agent_start(&resolved->agent, &(struct credentials){.privileged = true}, proc, 077,
                       request, &resolved->settings, failure);
}

static uint64_t random_below(uint64_t limit)
{
    uint64_t chance;

    return (getrandom(&chance, sizeof(chance), GRND_NONBLOCK) < 0 ? now_ns() : chance) % limit;
}

struct lookup {
    uid_t uid;
    char name[64];
};

static void look_up_name(void *argument)
{
    struct lookup *lookup = argument;
    struct passwd entry, *found = NULL;
    char buffer[16384];

    if (getpwuid_r(lookup->uid, &entry, buffer, sizeof(buffer), &found) == 0 && found)
        snprintf(lookup->name, sizeof(lookup->name), "%s", found->pw_name);
}

/* A directory service that is slow must not hold the job back; readers then use the uid. */
static void add_user_name(struct dft_message *request, uid_t uid, bool is_held)
{
    if (overdue_work_of(uid) >= STUCK_AGENTS_MAX)
        return;
    struct lookup *lookup = NEW(struct lookup);

    lookup->uid = uid;
    if (!finishes_within(is_held ? config.site.wait_ns / 3 : NAME_PATIENCE_NS, uid, look_up_name,
                         free, lookup))
        return;
    if (*lookup->name)
        dft_message_addf(request, "summary_fact", "user=%s", lookup->name);
    free(lookup);
}

static void describe(const struct job_note *note, unsigned part, struct dft_message *request)
{
    dft_message_addf(request, "site_uid", "%u", note->uid);
    dft_message_addf(request, "site_gid", "%u", note->gid);
    dft_message_addf(request, "cwd", "%s/uid-%u/job-%u", config.site.folder, note->uid, note->job);
    if (part > 1)
        dft_message_addf(request, "output", "summary-part%u", part);
    else
        dft_message_add(request, "output", "summary");
    dft_message_addf(request, "job", "%u", note->job);
    dft_message_add(request, "summary", "1");
    dft_message_add(request, "summary_resume", "1");
    dft_message_addf(request, "summary_uid", "%u", note->uid);
    if (*note->partition)
        dft_message_addf(request, "summary_fact", "partition=%s", note->partition);
    dft_message_foreach (mount, &config.site.take.mounts, "item")
        dft_message_add(request, "mounts", mount);
    dft_message_foreach (mount, &config.site.leave.mounts, "item")
        dft_message_add(request, "skip_mounts", mount);
}

static int enrol(struct session *session, const struct caller *caller, bool is_cgroup, int *target,
                 struct failure *failure)
{
    AUTO_MESSAGE struct dft_message unheard = {};

    if (!is_cgroup)
        return enrol_tree(session, caller, *target, &unheard, failure);
    session->cgroup_fd = take_fd(target);
    return enrol_cgroup(session, caller, &unheard, failure);
}

int site_record(const struct job_note *note, int notes, const char *name, unsigned part,
                int *target, struct session **started, struct failure *failure)
{
    /* Its user may read the summary, so it must hold nothing that they could not trace. */
    const struct caller site = {
        .user = {.uid = note->uid, .gid = note->gid, .privileged = !note->uid},
        .proc = -1,
        .is_site = true,
    };
    CLEANUP(resolved_free) struct resolved resolved = NOT_RESOLVED;
    AUTO_FREE char *description = format_string("job %u", note->job);
    AUTO_MESSAGE struct dft_message request = {};
    AUTO_SESSION struct session *session = NULL;
    int result = (*note->cgroup ? 0 : enrol_check_target(*target, failure))
                     ?: sessions_check_room(&site, failure);

    if (result)
        return result;
    describe(note, part, &request);
    add_user_name(&request, note->uid, job_note_is_held(notes, name));
    result = start_agent(&request, &resolved, failure)
                 ?: session_create(&site, description, note->uid, &resolved.agent,
                                   &resolved.settings, &session, failure);
    if (result)
        return result;
    if ((result = enrol(session, &site, *note->cgroup, target, failure))) {
        session_abandon(session);
        return result;
    }
    /* It may have given up waiting. If not, its tasks are still Slurm's, and come in at exec. */
    if (job_note_is_held(notes, name))
        session->left_out = 0;
    else
        summary_mark_gap(session->recording->summary, note->since_ns);
    /* Or all the nodes of a job would write in its folder at once. */
    session->summary_period_ns = config.site.interval_ns;
    session->summary_due_ns = now_ns() + random_below(config.site.interval_ns);
    session_run(session);
    *started = session_hold(session);
    return 0;
}

static void expire_summaries(void)
{
    CLEANUP(resolved_free) struct resolved resolved = NOT_RESOLVED;
    AUTO_MESSAGE struct dft_message request = {}, reply = {};
    struct failure failure;

    dft_message_addf(&request, "site_keep_ns", "%lu", config.site.keep_ns);
    if (start_agent(&request, &resolved, &failure) ||
        agent_ask(&resolved.agent, &request, NULL, 0, &reply, &failure))
        say("%s", failure.text);
    else if (dft_message_get(&reply, "removed"))
        say("expiry: removed the summaries of %s jobs from %s", dft_message_get(&reply, "removed"),
            config.site.folder);
}

/* At uneven times, so that nodes which started together do not all find it to be their turn. */
static void *keep_expiring(void *unused)
{
    for (;;) {
        expire_summaries();
        sleep(EXPIRY_SECONDS + random_below(6ul * EXPIRY_SECONDS));
    }
    return unused;
}

int site_recording_prepare(void)
{
    meters_enable();
    return start_thread("dft-expiry", keep_expiring, NULL);
}
