/* `dftracer-ctl run`. */
#include "run.h"

#include "additions.h"
#include "commands.h"
#include "daemon.h"
#include "launchers.h"
#include "lib/base/proc.h"
#include "lib/client/summary.h"
#include "lib/protocol/client.h"
#include "signals.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

/* As in a container. We have reached the daemon under these filters, so libdftracer can. */
static void vouch_for_seccomp_filters(void)
{
    AUTO_CLOSE int self = open("/proc/self", O_PATH | O_CLOEXEC);
    struct proc_status status;

    if (proc_read_status(self, &status) || !status.seccomp_filters)
        return;
    AUTO_FREE char *count = format_string("%u", status.seccomp_filters);

    setenv(DFT_FILTERS_VARIABLE, count, 0);
}

__attribute__((noreturn)) static void become_command(int gate, char **command)
{
    layer_names_set preloads;

    setenv("DFTRACER_RUN", "1", 1);
    vouch_for_seccomp_filters();
    add_python_markers(); /* without it, only a Python that has our package gets markers */
    if (TEMP_FAILURE_RETRY(read(gate, &preloads, sizeof(preloads))) != sizeof(preloads))
        _exit(EXIT_FAILURE);
    add_preloads(preloads, NULL);
    execvp(command[0], command);
    int error = errno;

    send(gate, &error, sizeof(error), MSG_NOSIGNAL);
    _exit(error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

/* Or whoever reads the command's output, or waits for its lock, would wait for us too. */
static void let_go_of_descriptors(int keep, bool keeps_stdout)
{
    int null = open("/dev/null", O_RDWR);

    for (int fd = STDIN_FILENO; fd < keep; fd++) {
        if (fd > STDERR_FILENO && fd != null)
            close(fd);
        else if (fd == STDIN_FILENO || (fd == STDOUT_FILENO && !keeps_stdout))
            dup2(null, fd);
    }
    close_from(keep < STDERR_FILENO ? STDERR_FILENO + 1 : keep + 1);
}

/* Before anything else, so that the command inherits our caller's state and none of ours. */
static int fork_child(struct run *child, bool keeps_stdout, struct failure *failure)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) || (child->pid = fork()) < 0)
        return fail(failure, EIO, "cannot start the command: %m");
    close(ends[child->pid ? 1 : 0]);
    if (!child->pid && keeps_stdout)
        dup2(STDERR_FILENO, STDOUT_FILENO);
    if (!child->pid)
        become_command(ends[1], child->command);
    child->gate = ends[0];
    let_go_of_descriptors(child->gate, keeps_stdout);
    signal(SIGCHLD, SIG_DFL); /* if ignored, its status would be lost */
    signal(SIGPIPE, SIG_IGN);
    return 0;
}

int run_prepare(struct run *run, struct options *options, bool keeps_stdout,
                struct failure *failure)
{
    *run = (struct run){.command = options->operands, .connection = -1};
    int result = fork_child(run, keeps_stdout, failure);

    if (result)
        return result;
    dft_message_addf(&options->request, "pid", "%d", run->pid);
    dft_message_add(&options->request, "childless", "1");
    run->connection = daemon_ask_any(&options->request, &run->reply, failure);

    /* Whoever records the whole job must not make it fail. */
    if (run->connection < 0 && dft_message_get(&run->reply, "job") && !keeps_stdout) {
        say("warning: job %s is being recorded already, so this command goes into that recording, "
            "with its options",
            dft_message_get(&run->reply, "job"));
        return 0;
    }
    result =
        run->connection < 0 ? run->connection : find_preloads(&run->reply, &run->preloads, failure);
    if (result) {
        close(run->gate);
        waitpid(run->pid, NULL, 0);
        return result;
    }
    print_warnings(&run->reply);
    if (dft_message_get(&run->reply, "keep_last") && !options->given[OPTION_QUIET])
        say("keeping the last %s s; `dftracer-ctl dump %s` writes them",
            dft_message_get(&run->reply, "keep_last"), dft_message_get(&run->reply, "id"));
    warn_of_launcher(run->command[0]);
    return 0;
}

void run_release(struct run *run)
{
    run->witness = signals_take_over(run->command);
    send(run->gate, &run->preloads, sizeof(run->preloads), MSG_NOSIGNAL);
}

int run_wait(struct run *run)
{
    int status = signals_forward_until_exit(run->pid, run->witness), error = 0;

    run->has_run = recv(run->gate, &error, sizeof(error), MSG_DONTWAIT) != sizeof(error);
    if (!run->has_run)
        say("cannot run %s: %s; check its name, PATH and permissions", run->command[0],
            strerror(error));
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

void run_free(struct run *run)
{
    close_fd(&run->connection);
    dft_message_free(&run->reply);
}

static void finish(int connection, const char *id, bool quiet, bool ran)
{
    AUTO_MESSAGE struct dft_message request = {}, reply = {};
    struct failure failure;

    dft_message_add(&request, "op", "stop");
    dft_message_add(&request, "id", id);
    dft_message_add(&request, "grace", DESCENDANTS_GRACE);
    if (daemon_ask(connection, &request, &reply, &failure) == 0) {
        if (ran)
            print_summaries(&reply, quiet, true);
    } else if (failure.error == ECONNRESET) {
        say("warning: the daemon went away while the command ran; the traces end at that moment");
    } else {
        report_failure(&failure);
    }
}

int run_main(struct options *options)
{
    CLEANUP(run_free) struct run run = {.connection = -1};
    struct failure failure;

    if (!options->operands[0]) {
        say("run needs a command; give one, as in `dftracer-ctl run -- ls data`");
        return EXIT_USAGE;
    }
    if (run_prepare(&run, options, false, &failure))
        return report_failure(&failure);
    run_release(&run);
    int status = run_wait(&run);

    if (run.connection < 0)
        return status;
    signals_end_a_long_wait(status);
    finish(run.connection, dft_message_get(&run.reply, "id") ?: "", options->given[OPTION_QUIET],
           run.has_run);
    return status;
}
