/*
 * `dftracer-ctl announce KEY=VALUE...`: root tells the service of a job that is about to run. The
 * Slurm plugin does so at each step, and our stderr is then the job's.
 */
#include "commands.h"
#include "jobs.h"
#include "lib/base/proc.h"
#include "lib/base/values.h"
#include "lib/client/job_note.h"
#include "lib/client/summary.h"
#include "lib/protocol/client.h"

#include <fcntl.h>
#include <signal.h>

static bool is_key(const char *key)
{
    static const char *const keys[] = {"job", "uid",  "gid",    "partition",
                                       "pid", "task", "cgroup", "opt_out"};

    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        if (equals(key, keys[i]))
            return true;
    return false;
}

static int describe(char **words, struct job_note *note, struct failure *failure)
{
    AUTO_MESSAGE struct dft_message fields = {};
    uint64_t task;

    for (; *words; words++) {
        char *value = *words;
        const char *key = strsep(&value, "=");

        if (!value || !is_key(key))
            return fail(failure, EINVAL,
                        "announce takes job=ID uid=UID gid=GID, cgroup=/PATH or pid=PID, and "
                        "perhaps partition=NAME and opt_out=1; not \"%.40s\"",
                        key);
        dft_message_add(&fields, key, value);
    }
    if (parse_count(dft_message_get(&fields, "task") ?: "", &task) == 0) {
        AUTO_FREE char *cgroup = job_cgroup_of(task);

        if (!cgroup)
            return fail(failure, ENOENT,
                        "this job gets no summary of its I/O, since Slurm has not put it in a "
                        "cgroup; ask your administrator for ProctrackType=proctrack/cgroup");
        dft_message_add(&fields, "cgroup", cgroup);
    }
    return job_note_parse(&fields, note, failure);
}

/* The service finds the note in any case. This only holds the job back until it is recorded. */
static void await_recording(int folder, const char *name, int wait_ms, bool is_first)
{
    AUTO_MESSAGE struct dft_message request = {}, reply = {};
    AUTO_CLOSE int connection = dft_connect_service_at_once();

    if (connection < 0) {
        job_notes_review(folder, NULL); /* or they would pile up while the service is down */
        return;
    }
    dft_message_add(&request, "op", "job");
    dft_message_add(&request, "note", name);
    if (dft_exchange(connection, &request, &reply, wait_ms) == -ETIMEDOUT)
        close(openat(folder, NOTES_UNANSWERED_FILE, O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
    else if (is_first)
        print_warnings(&reply);
}

int announce_main(struct options *options)
{
    AUTO_CLOSE int folder = job_notes_open(dft_service_path(), false);
    char name[NOTE_NAME_MAX], text[16];
    struct failure failure;
    struct job_note note;

    signal(SIGPIPE, SIG_IGN);
    if (folder == -EACCES || folder == -EPERM) {
        say("only root may announce a job, and only root may own %s.jobs", dft_service_path());
        return EXIT_FAILURE;
    }
    if (describe(options->operands, &note, &failure))
        return report_failure(&failure);
    if (folder < 0 || proc_read(folder, NOTES_WAIT_FILE, text, sizeof(text)) < 0)
        return 0; /* the site records no jobs */
    CLEANUP(job_note_release) int held = job_note_leave(folder, &note, name);
    int wait_ms = strtol(text, NULL, 10);

    if (held < 0 && held != -EEXIST) {
        say("warning: job %u gets no summary of its I/O on this node: %s", note.job,
            held == -ESRCH ? "there is no such process or job's cgroup" : strerror(-held));
        return EXIT_FAILURE;
    }
    if (wait_ms > 0 && faccessat(folder, NOTES_UNANSWERED_FILE, F_OK, 0))
        await_recording(folder, name, wait_ms, held >= 0);
    else if (held >= 0)
        job_notes_review(folder, NULL);
    return 0;
}
