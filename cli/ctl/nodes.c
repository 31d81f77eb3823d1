#include "nodes.h"

#include "jobs.h"
#include "lib/base/text.h"
#include "lib/client/summary.h"
#include "programs.h"

#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/signalfd.h>

#define SQUEUE_PATIENCE_NS (20 * NS_PER_SECOND)
#define FAILURES_SHOWN 5
/* srun keeps the tasks' lines apart only if they are short. So an answer goes in pieces. */
#define PIECE_SIZE 768
#define PIECE_MARK "dftracer-piece "

/* Returns what the program printed. It is ended at the deadline. */
static char *collect(const char *const *command, uint64_t patience_ns, int signals, int *status)
{
    uint64_t deadline_ns = now_ns() + patience_ns;
    char *text = NULL, bytes[65536];
    size_t size;
    FILE *out = must(open_memstream(&text, &size));
    AUTO_CLOSE int output = -1;
    pid_t pid = program_start_for_slurm(command, &output);
    struct pollfd sources[] = {{output, POLLIN, 0}, {signals, POLLIN, 0}};
    struct signalfd_siginfo caught;
    bool is_interrupted = false;
    ssize_t got = 1;

    for (uint64_t time_ns; pid > 0 && got > 0 && (time_ns = now_ns()) < deadline_ns;) {
        poll(sources, 2, MIN((deadline_ns - time_ns) / NS_PER_MS + 1, INT_MAX));
        if (sources[1].revents && read(signals, &caught, sizeof(caught)) > 0) {
            if (is_interrupted)
                break;
            is_interrupted = !kill(pid, SIGUSR1); /* srun passes it on */
        }
        if (sources[0].revents && (got = read(output, bytes, sizeof(bytes))) > 0)
            fwrite(bytes, 1, got, out);
    }
    fclose(out);
    *status = pid < 0 ? pid : got > 0 ? program_end(pid) : program_wait(pid);
    return text;
}

static bool is_this_host(const char *node)
{
    char host[HOST_NAME_MAX + 1] = "";

    gethostname(host, sizeof(host) - 1);
    return equals(getenv("SLURMD_NODENAME"), node) || equals(host, node) ||
           (starts_with(host, node) && host[strlen(node)] == '.');
}

/* Asked for one part of an array or of a heterogeneous job, squeue lists the others too. */
static char *ask_squeue(struct nodes *nodes, int *status)
{
    const char *const command[] = {"squeue",   "--noheader", "--all",       "--jobs",
                                   nodes->job, "--format",   "%A %T %D %N", NULL};
    AUTO_FREE char *text = collect(command, SQUEUE_PATIENCE_NS, -1, status);

    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        const char *job = strsep(&line, " "), *state = strsep(&line, " ");
        const char *count = strsep(&line, " ");

        if (line && equals(job, nodes->job)) {
            nodes->count = strtoul(count, NULL, 10);
            snprintf(nodes->list, sizeof(nodes->list), "%s", line);
            return copy_string(state);
        }
    }
    return NULL;
}

int nodes_find(const struct options *options, struct nodes *nodes, struct failure *failure)
{
    AUTO_MESSAGE struct dft_message id = {};
    AUTO_FREE char *folder = NULL;
    bool inside;
    int status;

    *nodes = (struct nodes){};
    if (!options->given[OPTION_JOB] || options->given[OPTION_HERE])
        return 0;
    if ((status = job_add_id(&id, options->given[OPTION_JOB], failure)))
        return status;
    snprintf(nodes->job, sizeof(nodes->job), "%s", dft_message_get(&id, "job"));
    AUTO_FREE char *state = ask_squeue(nodes, &status);
    bool is_here = !job_find_cgroup(nodes->job, &folder, &inside, failure);

    if (!state && is_here && status != -ENOENT)
        say("warning: squeue does not list job %s, so this covers only this node", nodes->job);
    if (is_here && (!state || (nodes->count == 1 && is_this_host(nodes->list))))
        return 0;
    if (status == -ENOENT)
        return fail(failure, ENOENT,
                    "job %s has no Slurm cgroup on this node, and there is no squeue to say where "
                    "it runs; run this on a login node, or on one of the job's",
                    nodes->job);
    if (!state)
        return fail(failure, ENOENT,
                    "squeue does not list job %s; check its id with `squeue -o %%A`", nodes->job);
    if (!equals(state, "RUNNING") || !nodes->count)
        return fail(failure, ENOENT, "job %s is %s, not running; see squeue", nodes->job, state);
    return 1;
}

static json_t *join_pieces(char *text)
{
    json_auto_t *by_node = json_object();
    json_t *answers = json_array(), *pieces, *piece;
    const char *node;
    size_t i, size;

    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        char *mark = strstr(line, PIECE_MARK), *words = mark ? mark + strlen(PIECE_MARK) : NULL;

        if (!(node = strsep(&words, " ")) || !words)
            continue;
        if (!json_object_get(by_node, node))
            json_object_set_new(by_node, node, json_array());
        json_array_append_new(json_object_get(by_node, node), json_string(words));
    }
    json_object_foreach (by_node, node, pieces) {
        AUTO_FREE char *whole = NULL;
        FILE *out = must(open_memstream(&whole, &size));

        json_array_foreach (pieces, i, piece)
            fputs(json_string_value(piece), out);
        fclose(out);
        json_array_append_new(answers, json_loads(whole, 0, NULL));
    }
    return answers;
}

static void explain_silence(const struct nodes *nodes, size_t heard, int status)
{
    if (status == -ENOENT)
        say("cannot run srun, which is the way to the job's nodes; on one of them, use --here");
    else
        say("no answer from %zu of the job's %zu nodes (%s): %s", nodes->count - heard,
            nodes->count, nodes->list,
            status == -ETIMEDOUT ? "srun did not end in time"
                                 : "see srun's message above. Each node needs this version of "
                                   "dftracer-ctl, at the same path");
}

static json_t *keep_successes(const struct nodes *nodes, const json_t *answers, int status)
{
    json_t *good = json_array(), *answer;
    size_t failures = 0, i;

    json_array_foreach (answers, i, answer) {
        if (!json_object_get(answer, "error"))
            json_array_append(good, answer);
        else if (failures++ < FAILURES_SHOWN)
            say("on %s: %s", text_in(answer, "host"), text_in(answer, "error"));
    }
    if (failures > FAILURES_SHOWN)
        say("%zu more nodes failed", failures - FAILURES_SHOWN);
    if (json_array_size(answers) < nodes->count)
        explain_silence(nodes, json_array_size(answers), status);
    if (json_array_size(good) && json_array_size(good) < nodes->count)
        say("warning: the answer covers only %zu of the job's %zu nodes, and the cause may be on "
            "another",
            json_array_size(good), nodes->count);
    return good;
}

json_t *nodes_ask(const struct nodes *nodes, const char *const *words,
                  const struct options *options, uint64_t patience_ns)
{
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    AUTO_FREE char *count = format_string("%zu", nodes->count);
    AUTO_WORDS struct words command = {};
    AUTO_CLOSE int signals = catch_interrupts();
    int status;

    words_add_all(&command,
                  (const char *[]){"srun", "--jobid", nodes->job, "--overlap", "--nodes", count,
                                   "--ntasks", count, "--ntasks-per-node=1", "--cpus-per-task=1",

                                   "--mpi=none", "--kill-on-bad-exit=0", "--wait=0", "--input=none",
                                   "--job-name=dftracer", "--quiet", self ?: "dftracer-ctl", "node",
                                   NULL});
    words_add_all(&command, words);
    words_add_all(&command, (const char *const *)options->flags);
    AUTO_FREE char *text = collect(command.items, patience_ns, signals, &status);
    json_auto_t *answers = join_pieces(text);

    return keep_successes(nodes, answers, status);
}

int nodes_answer(json_t *answer, const struct failure *failure)
{
    json_auto_t *sent = answer ?: json_object();
    char host[HOST_NAME_MAX + 1] = "";

    gethostname(host, sizeof(host) - 1);
    AUTO_FREE char *name = valid_utf8(host), *error = answer ? NULL : valid_utf8(failure->text);

    json_object_set_new(sent, "host", json_string(name));
    if (error)
        json_object_set_new(sent, "error", json_string(error));
    AUTO_FREE char *text = must(json_dumps(sent, JSON_COMPACT | JSON_ENSURE_ASCII));

    for (size_t at = 0, size = strlen(text); at < size; at += PIECE_SIZE)
        printf(PIECE_MARK "%s %.*s\n", getenv("SLURM_PROCID") ?: "0", PIECE_SIZE, text + at);
    /* A failure has been told, and srun would only tell it again. */
    return fflush(stdout) ? EXIT_FAILURE : 0;
}
