#include "site.h"

#include "cgroup_walk.h"
#include "config.h"
#include "site_recording.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/inotify.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/un.h>

#define REVIEW_MS 1000
#define PAUSE_MAX_NS (300 * NS_PER_SECOND)
#define HANDOVER_NS (2 * NS_PER_SECOND)
#define HANDOVER_PAUSE_US 5000

/* One for each note whose job the site wants. While it is busy, it belongs to that thread. */
struct job {
    char name[NOTE_NAME_MAX];
    bool is_busy;
    bool was_stopped; /* by root, so it is not taken up again */
    struct session *session;
    uint32_t id, uid, part; /* its file, from part 1; under the mutex */
    uint64_t pause_ns, next_try_ns;
    UT_hash_handle hh;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t released = PTHREAD_COND_INITIALIZER;
static struct job *jobs;
static int notes = -1, changes = -1;
static bool has_notes; /* the reviewer's */

/* NULL if it is busy, and the caller is not patient. */
static struct job *claim(const char *name, bool is_patient)
{
    LOCKED(&mutex);
    struct job *job;

    for (;;) {
        HASH_FIND_STR(jobs, name, job);
        if (!job || !job->is_busy)
            break;
        if (!is_patient)
            return NULL;
        pthread_cond_wait(&released, &mutex);
    }
    if (!job) {
        job = NEW(struct job);
        snprintf(job->name, sizeof(job->name), "%s", name);
        HASH_ADD_STR(jobs, name, job);
    }
    job->is_busy = true;
    return job;
}

static void release(struct job **job)
{
    LOCKED(&mutex);

    if (*job)
        (*job)->is_busy = false;
    pthread_cond_broadcast(&released);
}

static bool is_wanted(const struct job_note *note)
{
    return config_site_takes(note->uid, note->partition) &&
           !(note->opts_out && config.site.opt_out);
}

static void drop_if_ended(struct job *job, uint64_t patience_ns)
{
    if (!job->session || !session_is_stopping(job->session) ||
        !session_wait(job->session, patience_ns))
        return;
    job->was_stopped = equals(job->session->stop_reason, "stopped");
    session_drop(&job->session);
}

static struct job *writer_of(const struct job_note *note, unsigned part)
{
    for (struct job *job = jobs; job; job = job->hh.next) {
        if (job->id != note->job || job->uid != note->uid || job->part != part)
            continue;
        if (!job->is_busy)
            drop_if_ended(job, 0);
        if (job->is_busy || job->session)
            return job;
    }
    return NULL;
}

static bool has_target(const struct job *job)
{
    struct failure ignored;
    struct job_note note;
    AUTO_CLOSE int target =
        job_note_read(notes, job->name, &note, &ignored) ?: job_note_open_target(&note);

    return target >= 0;
}

/*
 * A job has a new note whenever Slurm makes its cgroup anew between steps. Two recordings that
 * continued one file would overwrite each other, so the later waits or takes another file.
 */
static bool takes_part(struct job *job, const struct job_note *note, bool is_patient)
{
    LOCKED(&mutex);
    unsigned part = 1;

    job->part = 0;
    for (const struct job *other; (other = writer_of(note, part)); part++)
        if (is_patient && part == 1 && !has_target(other))
            return false;
    job->id = note->job;
    job->uid = note->uid;
    job->part = part;
    return true;
}

static void take_up(struct job *job, const struct job_note *note)
{
    AUTO_CLOSE int target = job->session || job->was_stopped ? -1 : job_note_open_target(note);
    struct failure failure;

    if (target < 0 || (*note->cgroup && cgroup_is_spent(target, true)))
        return;
    for (uint64_t end_ns = now_ns() + HANDOVER_NS; !takes_part(job, note, now_ns() < end_ns);)
        usleep(HANDOVER_PAUSE_US);
    if (site_record(note, notes, job->name, job->part, &target, &job->session, &failure))
        say("job %u of uid %u is not recorded for now: %s", note->job, note->uid, failure.text);
    /* Also after a start: a recording that a limit ends would otherwise come back at once. */
    job->pause_ns = MIN(MAX(2 * job->pause_ns, NS_PER_SECOND), PAUSE_MAX_NS);
    job->next_try_ns = now_ns() + job->pause_ns;
}

int site_answer(struct request *request)
{
    const char *name = dft_message_get(request->fields, "note") ?: "";
    struct job_note note;

    if (!request->caller->user.privileged)
        return fail(request->failure, EPERM, "permission denied: only root may announce a job");
    if (!config.site.folder)
        return fail(request->failure, ENOENT, "the site records no jobs; set site.folder");
    int result = job_note_read(notes, name, &note, request->failure);

    if (result || !is_wanted(&note))
        return result;
    if (note.opts_out)
        dft_message_add(request->reply, "warning",
                        "this site keeps a summary of every job's I/O, and allows no opting out");
    CLEANUP(release) struct job *job = claim(name, true);

    drop_if_ended(job, OUTPUT_PATIENCE_NS); /* the next goes on with its file */
    take_up(job, &note);
    return 0;
}

struct attempt {
    struct job *job;
    struct job_note note;
};

static void *run_attempt(void *argument)
{
    AUTO_FREE struct attempt *attempt = argument;

    take_up(attempt->job, &attempt->note);
    release(&attempt->job);
    return NULL;
}

/* A job that is being held back is about to ask for itself. */
static void consider(const char *name, const struct job_note *note)
{
    has_notes = true;
    if (strlen(name) >= NOTE_NAME_MAX || !is_wanted(note) || job_note_is_held(notes, name))
        return;
    struct job *job = claim(name, false);

    if (!job || job->session || job->was_stopped || now_ns() < job->next_try_ns) {
        release(&job);
        return;
    }
    struct attempt *attempt = NEW(struct attempt);

    /* Apart, so that one job's folder or memory cannot keep the others waiting. */
    *attempt = (struct attempt){job, *note};
    if (start_thread("dft-take-up", run_attempt, attempt))
        run_attempt(attempt);
}

/* Returns whether any job is left to look after. */
static bool forget_ended_jobs(void)
{
    LOCKED(&mutex);
    struct job *job, *following;
    bool is_starting = false;

    HASH_ITER (hh, jobs, job, following) {
        is_starting |= job->is_busy;
        if (job->is_busy)
            continue;
        drop_if_ended(job, 0);
        if (!job->session && faccessat(notes, job->name, F_OK, 0)) {
            HASH_DEL(jobs, job);
            free(job);
        }
    }
    if (!is_starting)
        unlinkat(notes, NOTES_UNANSWERED_FILE, 0);
    return jobs;
}

static void *review_notes(void *unused)
{
    char events[4096];

    for (;;) {
        has_notes = false;
        job_notes_review(notes, consider);
        has_notes |= forget_ended_jobs();
        poll(&(struct pollfd){changes, POLLIN, 0}, 1, has_notes ? REVIEW_MS : -1);
        while (read(changes, events, sizeof(events)) > 0)
            ;
    }
    return unused;
}

static int invite_notes(void)
{
    AUTO_FREE char *path = format_string("/proc/self/fd/%d", notes);
    AUTO_CLOSE int wait =
        openat(notes, NOTES_WAIT_FILE, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

    if (wait < 0 || dprintf(wait, "%llu\n", config.site.wait_ns / NS_PER_MS) < 0 ||
        (changes = inotify_init1(IN_CLOEXEC | IN_NONBLOCK)) < 0 ||
        inotify_add_watch(changes, path, IN_CLOSE_WRITE) < 0)
        return -errno;
    return 0;
}

int site_start(int listener, struct failure *failure)
{
    struct sockaddr_un address = {};

    getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof(address) - 1});
    notes = job_notes_open(address.sun_path, config.site.folder);
    if (!config.site.folder) {
        if (notes >= 0)
            unlinkat(notes, NOTES_WAIT_FILE, 0);
        close_fd(&notes);
        return 0;
    }
    int result = notes < 0 ? notes : invite_notes();

    if (result)
        return fail(failure, EIO,
                    "cannot keep notes of jobs in %s.jobs: %s; it must be a folder of root's "
                    "with mode 700, in which the service may write",
                    address.sun_path, strerror(-result));
    if ((result = site_recording_prepare() ?: start_thread("dft-site", review_notes, NULL)))
        return fail(failure, EIO, "cannot start the daemon's threads: %s", strerror(-result));
    say("every job leaves a summary in %s", config.site.folder);
    return 0;
}
