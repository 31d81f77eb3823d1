/* `dftracer-ctl stacks`. */
#include "stacks.h"

#include "commands.h"
#include "daemon.h"
#include "figures.h"
#include "jobs.h"
#include "nodes.h"
#include "thread_groups.h"

#define NODES_PATIENCE_NS (180 * NS_PER_SECOND)

int stacks_make_request(const char *pid, const char *job, const char *timeout,
                        struct dft_message *request, struct failure *failure)
{
    AUTO_FREE char *folder = NULL;
    bool inside;

    dft_message_add(request, "op", "stacks");
    if (timeout)
        dft_message_add(request, "timeout", timeout);
    int result = pid ? 0
                     : job_add_id(request, job, failure)
                           ?: job_find_cgroup(dft_message_get(request, "job"), &folder, &inside,
                                              failure);

    if (!result)
        dft_message_add(request, pid ? "pid" : "cgroup", pid ?: folder);
    return result;
}

json_t *stacks_in_reply(const struct dft_message *reply)
{
    return json_loads(dft_message_get(reply, "stacks") ?: "", 0, NULL);
}

int stacks_here(struct options *options, json_t **answer, struct failure *failure)
{
    AUTO_MESSAGE struct dft_message request = {}, reply = {};
    int result = stacks_make_request(options->given[OPTION_PID], options->given[OPTION_JOB],
                                     options->given[OPTION_TIMEOUT], &request, failure);
    AUTO_CLOSE int connection = result ?: daemon_ask_any(&request, &reply, failure);

    if (connection < 0)
        return connection;
    return (*answer = stacks_in_reply(&reply))
               ? 0
               : fail(failure, EIO,
                      "the daemon's answer makes no sense; see `dftracer-ctl doctor`");
}

/* One answer, in which each thread and each warning names its host. */
static json_t *join_answers(const json_t *answers)
{
    json_t *threads = json_array(), *warnings = json_array(), *answer, *item;
    size_t i, j;

    json_array_foreach (answers, i, answer) {
        json_array_foreach (json_object_get(answer, "threads"), j, item) {
            json_object_set(item, "host", json_object_get(answer, "host"));
            json_array_append(threads, item);
        }
        json_array_foreach (json_object_get(answer, "warnings"), j, item)
            json_array_append_new(warnings, json_sprintf("%s: %s", text_in(answer, "host"),
                                                         json_string_value(item) ?: ""));
    }
    return json_pack("{so so}", "threads", threads, "warnings", warnings);
}

static int print_answer(const json_t *answer, bool as_json)
{
    const json_t *warning;
    size_t i;

    if (as_json)
        print_json(stdout, answer);
    else
        print_thread_groups(stdout, json_object_get(answer, "threads"));
    int status = fflush(stdout) ? EXIT_FAILURE : 0;

    json_array_foreach (json_object_get(answer, "warnings"), i, warning)
        say("warning: %s", json_string_value(warning));
    return status;
}

int stacks_main(struct options *options)
{
    json_auto_t *answer = NULL, *answers = NULL;
    struct failure failure;
    struct nodes nodes = {};
    int result =
        options->times_given[OPTION_PID] + options->times_given[OPTION_JOB] == 1
            ? nodes_find(options, &nodes, &failure)
            : fail(&failure, EINVAL,
                   "stacks takes one of --pid PID and --job ID; see `dftracer-ctl --help`");

    if (result < 0)
        return report_failure(&failure);
    if (!result)
        return stacks_here(options, &answer, &failure)
                   ? report_failure(&failure)
                   : print_answer(answer, options->given[OPTION_JSON]);
    answers = nodes_ask(&nodes, (const char *[]){"stacks", NULL}, options, NODES_PATIENCE_NS);
    if (!json_array_size(answers))
        return EXIT_FAILURE;
    answer = join_answers(answers);
    return print_answer(answer, options->given[OPTION_JSON]) ||
           json_array_size(answers) < nodes.count;
}
