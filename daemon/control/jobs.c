#include "jobs.h"

#define NAME_LENGTH_MAX 15

/* Slurm's steps are a number, batch, extern or interactive. A heterogeneous one's parts add +N. */
static bool is_name(const char *text)
{
    size_t length = strspn(text, "0123456789abcdefghijklmnopqrstuvwxyz+");

    return length && length <= NAME_LENGTH_MAX && !text[length];
}

int job_describe(const struct request *request, char **description)
{
    const char *job = dft_message_get(request->fields, "job") ?: "";
    const char *step = dft_message_get(request->fields, "step");

    if (!is_name(job) || (step && !is_name(step)))
        return fail(request->failure, EINVAL,
                    "a job or a step is named by 1 to %d digits, small letters or +",
                    NAME_LENGTH_MAX);
    *description = format_string("job %s%s%s", job, step ? " step " : "", step ?: "");
    return 0;
}

const char *job_of_session(const struct session *session)
{
    return starts_with(session->target, "job ") ? session->target + strlen("job ") : NULL;
}

bool job_has_session(const char *job, const struct session *session)
{
    const char *own = job_of_session(session);

    return own && starts_with(own, job) && strcspn(own, " ") == strlen(job);
}

void job_name_holder(const struct request *request, int proc)
{
    uint32_t serial;
    AUTO_SESSIONS struct session **holders = sessions_of_process(proc, &serial);

    for (size_t i = 0; holders[i]; i++) {
        const char *job = job_of_session(holders[i]);

        if (job && caller_may_see(request->caller, holders[i]->uid, holders[i]->privileged))
            dft_message_addf(request->reply, "job", "%.*s", (int)strcspn(job, " "), job);
    }
}
