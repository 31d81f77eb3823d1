/* `dftracer-ctl spank`: the work of the Slurm plugin, cli/slurm/spank_dftracer.c, which
 * also keeps the time. */
#include "additions.h"
#include "commands.h"
#include "daemon.h"
#include "jobs.h"
#include "lib/base/values.h"
#include "lib/client/summary.h"

#include <ctype.h>
#include <limits.h>
#include <signal.h>
#include <wordexp.h>

static const char *host_name(void)
{
    static char name[HOST_NAME_MAX + 1];

    gethostname(name, sizeof(name) - 1);
    return name;
}

/* Splits as a shell would. -ENOENT for a variable that is not set. */
static int parse_options(const char *typed, struct options *options, struct failure *failure)
{
    static wordexp_t words = {.we_offs = 1}; /* the options point into it */
    int error = wordexp(typed, &words, WRDE_DOOFFS | WRDE_NOCMD | WRDE_UNDEF);

    if (error == WRDE_BADVAL)
        return fail(failure, ENOENT, "--dftracer=\"%.200s\" uses a variable that is not set",
                    typed);
    if (error)
        return fail(failure, EINVAL,
                    "--dftracer=\"%.200s\" has an open quote, a command, or one of |&;<>(){}; "
                    "put such a path in quotes",
                    typed);
    words.we_wordv[0] = "spank";
    int result =
        options_parse(words.we_wordc + 1, words.we_wordv, FOR_SLURM_STEP, options, failure);

    if (!result && (options->operands[0] || options->given[OPTION_HELP]))
        return fail(failure, EINVAL,
                    "--dftracer takes the options of `dftracer-ctl run`, not \"%.200s\"; write "
                    "--dftracer=\"-o PREFIX -d DIR\"",
                    options->given[OPTION_HELP] ? "--help" : options->operands[0]);
    return result;
}

static void stand_in_for_unset_variables(const char *typed)
{
    while ((typed = strchr(typed, '$'))) {
        size_t length = 0;

        typed += 1 + (typed[1] == '{');
        while (isalnum((unsigned char)typed[length]) || typed[length] == '_')
            length++;
        AUTO_FREE char *name = must(strndup(typed, length));

        setenv(name, "1", 0);
    }
}

/* At submission, where a variable such as SLURM_JOB_ID is not set yet. */
static int check(const char *typed)
{
    CLEANUP(options_free) struct options options = {};
    struct failure failure;

    stand_in_for_unset_variables(typed);
    return parse_options(typed, &options, &failure) == -EINVAL ? report_failure(&failure) : 0;
}

static void print_additions(const struct dft_message *reply)
{
    struct failure failure;
    layer_names_set preloads;

    unsetenv("PYTHONPATH");
    if (add_python_markers())
        printf("PYTHONPATH=%s\n", getenv("PYTHONPATH"));
    if (find_preloads(reply, &preloads, &failure))
        say("warning: %s", failure.text);
    else
        add_preloads(preloads, stdout);
}

static int start_step(const char *typed, const char *typed_in, struct failure *failure)
{
    CLEANUP(options_free) struct options options = {};
    AUTO_MESSAGE struct dft_message reply = {};
    AUTO_FREE char *cgroup = NULL, *step = NULL;
    const char *job = getenv("SLURM_JOB_ID") ?: "";

    /* A folder that only the login node has leaves the task's own. */
    if (typed_in && chdir(typed_in))
        say("warning: %s has no folder %s, so relative paths are the task's", host_name(),
            typed_in);
    int result =
        parse_options(typed, &options, failure) ?: job_find_own_step(&cgroup, &step, failure);

    if (result)
        return result;
    dft_message_add(&options.request, "cgroup", cgroup);
    dft_message_add(&options.request, "job", job);
    dft_message_add(&options.request, "step", step);
    dft_message_add(&options.request, "childless", "1");
    dft_message_add(&options.request, "forgiving", "1"); /* the step runs whatever the answer */
    AUTO_CLOSE int connection = daemon_ask_service(&options.request, &reply, DFT_FOREVER, failure);

    if (connection < 0)
        return connection;
    print_warnings(&reply);
    printf("%s %s %s %d\n", dft_message_get(&reply, "id") ?: "", job, step,
           !!options.given[OPTION_QUIET]);
    print_additions(&reply);
    return 0;
}

static int start(const char *typed, const char *typed_in)
{
    struct failure failure;

    if (start_step(typed, typed_in, &failure) == 0)
        return 0;
    say("warning: this step is not traced on %s: %s", host_name(), failure.text);
    return EXIT_FAILURE;
}

/* Many a step never touches the data, and a batch script seldom does. That is no typo. */
static void excuse_real_data_dirs(json_t *summary)
{
    json_t *unmatched = json_object_get(summary, "unmatched_data_dirs");

    for (size_t i = json_array_size(unmatched); i--;)
        if (access(json_string_value(json_array_get(unmatched, i)) ?: "", F_OK) == 0)
            json_array_remove(unmatched, i);
}

/* One line, since a job has many steps and nodes. */
static void report(const char *text, const char *job, const char *step, bool quiet)
{
    AUTO_MESSAGE struct dft_message reply = {};
    json_t *summary = json_loads(text, 0, NULL);

    if (!quiet && count_in(summary, "trace_count") && !json_object_get(summary, "flight_recorder"))
        say("step %s.%s on %s: %s events, %s lost, in %s-*", job, step, host_name(),
            COUNT(count_in(summary, "events")), COUNT(count_in(summary, "lost_events")),
            text_in(summary, "output"));
    if (summary && !count_in(summary, "process_count"))
        say("warning: no task of step %s.%s on %s was recorded; a setuid, setgid or unreadable "
            "program cannot be",
            job, step, host_name());
    excuse_real_data_dirs(summary);
    AUTO_FREE char *excused = json_dumps(summary, JSON_COMPACT);

    json_decref(summary);
    dft_message_add(&reply, "summary", excused ?: "");
    print_summaries(&reply, true, true);
}

/* `ticket` is the first line that `start` printed, and is the user's to forge. */
static int finish(const char *user, const char *ticket)
{
    AUTO_MESSAGE struct dft_message request = {}, reply = {};
    char id[16], job[16], step[16], quiet;
    struct failure failure;
    uint64_t uid;

    if (parse_count(user, &uid) || setuid(uid) ||
        sscanf(ticket, "%15s %15s %15s %c", id, job, step, &quiet) != 4)
        return EXIT_FAILURE;
    dft_message_add(&request, "op", "stop");
    dft_message_add(&request, "id", id);
    dft_message_add(&request, "job", job);
    dft_message_add(&request, "grace", DESCENDANTS_GRACE);
    AUTO_CLOSE int connection = daemon_ask_service(&request, &reply, DFT_FOREVER, &failure);

    if (connection >= 0)
        report(dft_message_get(&reply, "summary") ?: "", job, step, quiet == '1');
    else
        say("warning: the recording of step %s.%s on %s ended early: %s", job, step, host_name(),
            failure.error == ENOENT ? "it was stopped, or the service was restarted"
                                    : failure.text);
    return connection < 0;
}

int spank_main(struct options *options)
{
    char **words = options->operands;
    int count = 0;

    while (words[count])
        count++;
    signal(SIGPIPE, SIG_IGN);
    if (count == 2 && equals(words[0], "check"))
        return check(words[1]);
    if (count >= 2 && equals(words[0], "start"))
        return start(words[1], words[2]);
    if (count == 3 && equals(words[0], "finish"))
        return finish(words[1], words[2]);
    say("`spank` is for the Slurm plugin alone; use `srun --dftracer`");
    return EXIT_USAGE;
}
