/* `dftracer-ctl why`: gathers the evidence, and has dftracer-inspect explain it. */
#include "commands.h"
#include "evidence.h"
#include "figures.h"
#include "lib/base/text.h"
#include "nodes.h"
#include "programs.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/stat.h>

#define INSPECT "dftracer-inspect"
#define BASE "trace"
#define NODES_MARGIN_NS (180 * NS_PER_SECOND)
#define NAMES_SIZE_MAX (1 << 20) /* half of what a command line usually holds */

struct destination {
    char *prefix;
    char *fresh_folder; /* if we made one */
};

/* One that nothing was written to goes again. */
static void leave_destination(struct destination *destination)
{
    if (destination->fresh_folder)
        rmdir(destination->fresh_folder);
    free(destination->fresh_folder);
    free(destination->prefix);
}

static char *make_fresh_folder(const char *parent)
{
    time_t now = time(NULL);
    struct tm local;
    char date[32];

    strftime(date, sizeof(date), "%Y%m%d-%H%M%S", localtime_r(&now, &local));
    char *folder = format_string("%s/why-%s-XXXXXX", parent, date);

    if (mkdtemp(folder))
        return folder;
    free(folder);
    return NULL;
}

static int choose_destination(const struct options *options, struct destination *destination,
                              struct failure *failure)
{
    const char *typed = options->given[OPTION_OUTPUT] ?: getenv("DFTRACER_LOG_FILE");
    const char *temporary = getenv("TMPDIR");

    if (typed && *typed) {
        destination->prefix = copy_string(typed);
        return 0;
    }
    destination->fresh_folder =
        make_fresh_folder(".") ?: make_fresh_folder(temporary && *temporary ? temporary : "/tmp");
    if (!destination->fresh_folder)
        return fail(failure, EIO, "cannot make a folder for the trace: %m; give one with -o");
    destination->prefix = format_string("%s/" BASE, destination->fresh_folder);
    return 0;
}

static void make_parents(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0777);
    }
}

/* A node that cannot see the marker would write where we cannot read. */
static int gather_from_nodes(const struct nodes *nodes, const struct options *options,
                             const char *typed, json_t **evidence, struct failure *failure)
{
    AUTO_FREE char *here = getcwd(NULL, 0);
    const char *home = starts_with(typed, "~/") ? getenv("HOME") : NULL;
    AUTO_FREE char *prefix = *typed == '/' ? copy_string(typed)
                             : home        ? format_string("%s%s", home, typed + 1)
                                           : format_string("%s/%s", here ?: ".", typed);
    AUTO_FREE char *marker = format_string("%s.shared-XXXXXX", prefix);
    uint64_t duration_ns = evidence_duration_ns(options);

    make_parents(prefix);
    AUTO_CLOSE int fd = mkostemp(marker, O_CLOEXEC);

    if (fd < 0)
        return fail(failure, EIO, "cannot write beside %s: %m; give another prefix with -o",
                    prefix);
    if (!options->given[OPTION_QUIET])
        say("recording job %s on %s for %s; Ctrl-C answers sooner", nodes->job, nodes->list,
            TIME((double)duration_ns / NS_PER_SECOND));
    *evidence = nodes_ask(nodes, (const char *[]){"why", prefix, marker, NULL}, options,
                          duration_ns + NODES_MARGIN_NS);
    unlink(marker);
    return 0;
}

/* Every node's files; or the folder, if that holds just those and they cannot all be named. */
static bool add_files(struct words *command, const json_t *evidence, const char *fresh_folder)
{
    size_t before = command->count, size = 0, i, j;
    const json_t *node, *file;
    bool is_cut = false;

    json_array_foreach (evidence, i, node) {
        is_cut |= json_is_true(json_object_get(node, "is_cut"));
        json_array_foreach (json_object_get(node, "files"), j, file) {
            words_add(command, json_string_value(file) ?: "");
            size += json_string_length(file) + 1 + sizeof(char *);
        }
    }
    if (fresh_folder && (is_cut || size > NAMES_SIZE_MAX)) {
        command->count = before;
        words_add(command, fresh_folder);
    } else if (is_cut) {
        say("warning: the answer covers only the first 1,000 traces of a node; without -o it "
            "covers all");
    }
    return command->count > before;
}

/* The one that was installed with us, or else the first in PATH. */
static pid_t start_inspect(struct words *command)
{
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    AUTO_FREE char *beside = format_string("%s/" INSPECT, self ? dirname(self) : "");

    command->items[0] = beside;
    pid_t pid = program_start(command->items);

    command->items[0] = INSPECT;
    return pid < 0 ? program_start(command->items) : pid;
}

static char *quote_for_shell(const char *text)
{
    char *quoted = must(malloc(4 * strlen(text) + 3)), *out = quoted;

    if (!text[strcspn(text, " \t\n!\"#$&'()*;<>?[\\]^`{|}~")])
        return strcpy(quoted, text);
    for (*out++ = '\''; *text; text++)
        out = *text == '\'' ? stpcpy(out, "'\\''") : mempcpy(out, text, 1);
    strcpy(out, "'");
    return quoted;
}

/* What is blocked is for the answer to say. */
static void print_node_caveats(const json_t *node)
{
    json_auto_t *summary = json_copy(json_object_get(node, "summary"));
    char *own_name = program_invocation_short_name;
    AUTO_FREE char *host = printable(text_in(node, "host"));
    AUTO_FREE char *name = format_string("%s%s%s", own_name, *host ? ": on " : "", host);

    json_object_del(summary, "in_flight");
    json_object_del(summary, "waits");
    json_object_del(summary, "unfinished_calls");
    program_invocation_short_name = name;
    print_caveats(summary, false);
    program_invocation_short_name = own_name;
}

static int explain(const json_t *evidence, const struct destination *destination,
                   const struct options *options)
{
    const char *output = text_in(json_object_get(json_array_get(evidence, 0), "summary"), "output");
    AUTO_FREE char *quoted = quote_for_shell(output);
    AUTO_WORDS struct words command = {};
    const json_t *node;
    size_t i;

    json_array_foreach (evidence, i, node)
        print_node_caveats(node);
    words_add_all(&command, (const char *[]){INSPECT, "why", NULL});
    if (options->given[OPTION_JSON])
        words_add(&command, "--json");
    if (!add_files(&command, evidence, destination->fresh_folder)) {
        say("nothing was recorded, so there is nothing to explain; see `dftracer-ctl doctor`");
        return EXIT_FAILURE;
    }
    if (!options->given[OPTION_QUIET])
        say("the trace is kept in %s-*", output);
    release_interrupts();
    pid_t pid = start_inspect(&command);
    int status = pid < 0 ? EXIT_FAILURE : program_wait(pid);

    if (status)
        say("%s" INSPECT "%s%s. Where it works (`pip install` of this project's source gives it), "
            "run: " INSPECT " why %s-*",
            pid < 0 ? "cannot run " : "", pid < 0 ? ": " : " failed", pid < 0 ? strerror(-pid) : "",
            quoted);
    return status ? EXIT_FAILURE : 0;
}

static int check_target(const struct options *options, struct failure *failure)
{
    const int *times = options->times_given;

    if (times[OPTION_KEEP_LAST])
        return fail(failure, EINVAL,
                    "why takes no --keep-last; give it to run or start, and ask "
                    "`dftracer-inspect why` about a dump");
    if (times[OPTION_PID] + times[OPTION_JOB] + !!options->operands[0] != 1)
        return fail(
            failure, EINVAL,
            "why takes one of --pid PID, --job ID and a command; see `dftracer-ctl --help`");
    return 0;
}

int why_main(struct options *options)
{
    CLEANUP(leave_destination) struct destination destination = {};
    json_auto_t *evidence = NULL;
    json_t *own = NULL;
    struct failure failure;
    struct nodes nodes = {};
    int is_spread = check_target(options, &failure) ?: nodes_find(options, &nodes, &failure);
    int status = 0;

    if (is_spread < 0 || choose_destination(options, &destination, &failure))
        return report_failure(&failure);
    if (options->operands[0])
        status = evidence_of_command(options, destination.prefix, &own);
    else if (is_spread ? gather_from_nodes(&nodes, options, destination.prefix, &evidence, &failure)
                       : evidence_of_running(options, destination.prefix, &own, &failure))
        return report_failure(&failure);
    if (own)
        evidence = json_pack("[o]", own);
    if (!json_array_size(evidence))
        return status ?: EXIT_FAILURE;
    if (is_spread && json_array_size(evidence) < nodes.count)
        status = EXIT_FAILURE;
    int explained = explain(evidence, &destination, options);

    return status ?: explained;
}
