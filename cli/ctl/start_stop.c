/* `dftracer-ctl start` and `dftracer-ctl stop`. */
#include "commands.h"
#include "daemon.h"
#include "jobs.h"
#include "lib/client/summary.h"
#include "lib/options/options.h"

#include <getopt.h>

/* Returns the connection, as does `start`. */
static int start_job(struct recording_options *options, struct dft_message *reply,
                     struct failure *failure)
{
    struct dft_message *request = &options->request;
    AUTO_FREE char *folder = NULL;
    bool inside;
    int result = add_job(request, options->job, failure)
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

static int start(struct recording_options *options, struct dft_message *reply,
                 struct failure *failure)
{
    if (!!options->pid + !!options->cgroup + !!options->job != 1 || options->operands[0])
        return fail(failure, EINVAL,
                    "start takes one of --pid PID, --cgroup PATH and --job ID; see "
                    "`dftracer-ctl --help`");
    if (options->job)
        return start_job(options, reply, failure);
    /* A relative folder is ours to resolve; any other spelling is the daemon's. */
    AUTO_FREE char *folder =
        options->cgroup && options->cgroup[0] != '/' ? realpath(options->cgroup, NULL) : NULL;

    dft_message_add(&options->request, options->pid ? "pid" : "cgroup", options->pid ?: folder ?: options->cgroup);
    return daemon_ask_any(&options->request, reply, failure);
}

int start_main(int argc, char **argv)
{
    CLEANUP(recording_options_free) struct recording_options options;
    AUTO_MESSAGE struct dft_message reply = {};
    struct failure failure;
    int result = recording_options_parse(argc, argv, OPTIONS_WITH_TARGET, &options, &failure);

    if (!result && options.help)
        return print_usage();
    AUTO_CLOSE int connection = result ?: start(&options, &reply, &failure);

    if (connection < 0)
        return report_failure(&failure);
    print_warnings(&reply);
    return puts(dft_message_get(&reply, "id") ?: "") < 0;
}

struct stop_options {
    bool quiet, help;
};

static int parse_stop(int argc, char **argv, struct dft_message *request,
                      struct stop_options *options, struct failure *failure)
{
    static const struct option accepted[] = {
        {"pid", required_argument, NULL, 'p'}, {"job", required_argument, NULL, 'j'},
        {"all", no_argument, NULL, 'a'},       {"quiet", no_argument, NULL, 'q'},
        {"help", no_argument, NULL, 'h'},      {},
    };
    int targets = 0, result = 0;

    for (int code; !result && (code = getopt_long(argc, argv, ":qh", accepted, NULL)) != -1;) {
        if (code == 'p' || code == 'a') {
            targets++;
            dft_message_add(request, code == 'p' ? "pid" : "all", code == 'p' ? optarg : "1");
            result = code == 'p' ? check_number(optarg, "a process id", failure) : 0;
        } else if (code == 'j') {
            targets++;
            result = add_job(request, optarg, failure);
        } else if (code == 'q' || code == 'h') {
            *(code == 'q' ? &options->quiet : &options->help) = true;
        } else {
            result = fail_on_option(code, argv, failure);
        }
    }
    for (; !result && optind < argc; optind++, targets++) {
        dft_message_add(request, "id", argv[optind]);
        result = check_number(argv[optind], "a recording's id", failure);
    }
    if (!result && targets != 1 && !options->help)
        return fail(
            failure, EINVAL,
            "stop takes one of ID, --pid PID, --job ID and --all; see `dftracer-ctl status`");
    return result;
}

int stop_main(int argc, char **argv)
{
    AUTO_MESSAGE struct dft_message request = {}, reply = {};
    struct stop_options options = {};
    struct failure failure;

    dft_message_add(&request, "op", "stop");
    if (parse_stop(argc, argv, &request, &options, &failure))
        return report_failure(&failure);
    if (options.help)
        return print_usage();
    AUTO_CLOSE int connection = daemon_connect(&failure);

    if (connection < 0 || daemon_ask(connection, &request, &reply, &failure))
        return report_failure(&failure);
    if (!dft_message_get(&reply, "summary") && !options.quiet)
        say("you have no recording to stop");
    return print_summaries(&reply, options.quiet, false) ? 0 : EXIT_FAILURE;
}
