/* `dftracer-ctl start` and `dftracer-ctl stop`. */
#include "start_stop.h"

#include "commands.h"
#include "daemon.h"
#include "jobs.h"
#include "lib/base/values.h"
#include "lib/client/summary.h"

/* Returns the connection, as does start_recording. */
static int start_job(struct options *options, struct dft_message *reply, struct failure *failure)
{
    struct dft_message *request = &options->request;
    AUTO_FREE char *folder = NULL;
    bool inside;
    int result = job_add_id(request, options->given[OPTION_JOB], failure)
                     ?: job_find_cgroup(dft_message_get(request, "job"), &folder, &inside, failure);

    if (result)
        return result;
    dft_message_add(request, "cgroup", folder);
    int connection = inside ? daemon_ask_service(request, reply, START_TIMEOUT_MS, failure)
                            : daemon_ask_any(request, reply, failure);

    if (connection >= 0 && !job_cgroup_lasts(folder))
        say("warning: the recording ends once this node runs no step of the job; for the steps "
            "after that, Slurm needs PrologFlags=Contain");
    return connection;
}

int start_recording(struct options *options, struct dft_message *reply, struct failure *failure)
{
    const char *pid = options->given[OPTION_PID], *cgroup = options->given[OPTION_CGROUP];

    if (!!pid + !!cgroup + !!options->given[OPTION_JOB] != 1 || options->operands[0])
        return fail(failure, EINVAL,
                    "start takes one of --pid PID, --cgroup PATH and --job ID; see "
                    "`dftracer-ctl --help`");
    if (options->given[OPTION_JOB])
        return start_job(options, reply, failure);
    /* A relative folder is ours to resolve; any other spelling is the daemon's. */
    AUTO_FREE char *folder = cgroup && cgroup[0] != '/' ? realpath(cgroup, NULL) : NULL;

    dft_message_add(&options->request, pid ? "pid" : "cgroup", pid ?: folder ?: cgroup);
    return daemon_ask_any(&options->request, reply, failure);
}

int start_main(struct options *options)
{
    AUTO_MESSAGE struct dft_message reply = {};
    struct failure failure;
    AUTO_CLOSE int connection = start_recording(options, &reply, &failure);

    if (connection < 0)
        return report_failure(&failure);
    print_warnings(&reply);
    return puts(dft_message_get(&reply, "id") ?: "") < 0;
}

int add_selection(const struct options *options, struct dft_message *request,
                  struct failure *failure)
{
    const int *times = options->times_given;
    int targets = times[OPTION_PID] + times[OPTION_JOB] + times[OPTION_ALL];
    int result = times[OPTION_JOB] ? job_add_id(request, options->given[OPTION_JOB], failure) : 0;

    if (times[OPTION_PID])
        dft_message_add(request, "pid", options->given[OPTION_PID]);
    if (times[OPTION_ALL])
        dft_message_add(request, "all", "1");
    for (char **id = options->operands; !result && *id; id++, targets++) {
        dft_message_add(request, "id", *id);
        result = check_number(*id, "a recording's id", failure);
    }
    if (!result && targets != 1)
        return fail(failure, EINVAL,
                    "%s takes one of ID, --pid PID, --job ID and --all; see `dftracer-ctl status`",
                    dft_message_get(request, "op"));
    return result;
}

int stop_main(struct options *options)
{
    AUTO_MESSAGE struct dft_message request = {}, reply = {};
    bool quiet = options->given[OPTION_QUIET];
    struct failure failure;

    dft_message_add(&request, "op", "stop");
    if (add_selection(options, &request, &failure))
        return report_failure(&failure);
    AUTO_CLOSE int connection = daemon_connect(&failure);

    if (connection < 0 || daemon_ask(connection, &request, &reply, &failure))
        return report_failure(&failure);
    if (!dft_message_get(&reply, "summary") && !quiet)
        say("you have no recording to stop");
    return print_summaries(&reply, quiet, false) ? 0 : EXIT_FAILURE;
}
