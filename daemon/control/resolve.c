#include "resolve.h"

#include "lib/base/deadline.h"
#include "lib/options/rows.h"

#define OVERDUE_MAX 64

static void copy_fields(struct dft_message *to, const struct dft_message *from,
                        const char *const *keys)
{
    for (; from && *keys; keys++)
        dft_message_foreach (value, from, *keys)
            dft_message_add(to, *keys, value);
}

int resolve_settings(const struct request *request, const struct dft_message *extra,
                     struct resolved *resolved)
{
    static const char *const clients[] = {"cwd",       "env",        "data_dirs",
                                          "childless", "forgiving",  "sum_floods",
                                          "job",       "ld_preload", NULL};
    static const char *const ours[] = {
        "log",       "fallback_log", "if_enabled",   "no_output",     "recording_spool",
        "forgiving", "summary_uid",  "summary_fact", "summary_exact", "summary_resume",
        NULL};
    AUTO_MESSAGE struct dft_message fields = {};
    const struct caller *caller = request->caller;
    struct proc_status status; /* the umask may have changed since they connected */

    copy_fields(&fields, request->fields, clients);
    FOR_EACH_OPTION (row)
        if (row->commands & FOR_RECORDING)
            copy_fields(&fields, request->fields, (const char *const[]){row->field, NULL});
    copy_fields(&fields, extra, ours);
    if (proc_read_status(caller->proc, &status) || status.euid != caller->user.uid)
        return fail(request->failure, EPERM,
                    "the process that connected is gone, or has changed user");
    if (overdue_work_of(caller->user.uid) >= OVERDUE_MAX)
        return fail(request->failure, EUSERS,
                    "%d of your earlier requests are stuck on a file system that does not answer; "
                    "try again when it does",
                    OVERDUE_MAX);
    return agent_start(&resolved->agent, &caller->user, caller->proc, status.umask, &fields,
                       &resolved->settings, request->failure);
}

void resolved_add_warnings(const struct resolved *resolved, struct dft_message *reply)
{
    copy_fields(reply, &resolved->settings, (const char *const[]){"warning", "preload", NULL});
}

void resolved_free(struct resolved *resolved)
{
    dft_message_free(&resolved->settings);
    agent_end(&resolved->agent);
}
