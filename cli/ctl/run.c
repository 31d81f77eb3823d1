/* `dftracer-ctl run`: the command waits in a child until it is being recorded. */
#include "additions.h"
#include "commands.h"
#include "daemon.h"
#include "launchers.h"
#include "lib/client/summary.h"
#include "signals.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

struct child {
    pid_t pid;
    int gate; /* `preloads` lets it go; it answers with an errno if exec fails */
    layer_names_set preloads;
};

__attribute__((noreturn)) static void become_command(int gate, char **command)
{
    layer_names_set preloads;

    setenv("DFTRACER_RUN", "1", 1);
    add_python_markers(); /* without it, only a Python that has our package gets markers */
    if (TEMP_FAILURE_RETRY(read(gate, &preloads, sizeof(preloads))) != sizeof(preloads))
        _exit(EXIT_FAILURE);
    add_preloads(preloads);
    execvp(command[0], command);
    int error = errno;

    send(gate, &error, sizeof(error), MSG_NOSIGNAL);
    _exit(error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

/* Or whoever reads the command's output, or waits for its lock, would wait for us too. */
static void let_go_of_descriptors(int keep)
{
    int null = open("/dev/null", O_RDWR);

    for (int fd = STDIN_FILENO; fd < keep; fd++) {
        if (fd > STDERR_FILENO && fd != null)
            close(fd);
        else if (fd < STDERR_FILENO)
            dup2(null, fd);
    }
    close_from(keep < STDERR_FILENO ? STDERR_FILENO + 1 : keep + 1);
}

/* Before anything else, so that the command inherits our caller's state and none of ours. */
static int fork_child(struct child *child, char **command, struct failure *failure)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) || (child->pid = fork()) < 0)
        return fail(failure, EIO, "cannot start the command: %m");
    close(ends[child->pid ? 1 : 0]);
    if (!child->pid)
        become_command(ends[1], command);
    child->gate = ends[0];
    let_go_of_descriptors(child->gate);
    signal(SIGCHLD, SIG_DFL); /* if ignored, its status would be lost */
    signal(SIGPIPE, SIG_IGN);
    return 0;
}

/* Returns the status to exit with, and whether the command ran at all. */
static int release_and_wait(struct child *child, char **command, bool *ran)
{
    int witness = signals_take_over(command), error = 0;

    send(child->gate, &child->preloads, sizeof(child->preloads), MSG_NOSIGNAL);
    int status = signals_forward_until_exit(child->pid, witness);

    *ran = recv(child->gate, &error, sizeof(error), MSG_DONTWAIT) != sizeof(error);
    if (!*ran)
        say("cannot run %s: %s; check its name, PATH and permissions", command[0], strerror(error));
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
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
    AUTO_MESSAGE struct dft_message reply = {};
    struct failure failure;
    struct child child = {};
    bool ran;

    if (!options->operands[0]) {
        say("run needs a command; give one, as in `dftracer-ctl run -- ls data`");
        return EXIT_USAGE;
    }
    if (fork_child(&child, options->operands, &failure))
        return report_failure(&failure);
    dft_message_addf(&options->request, "pid", "%d", child.pid);
    dft_message_add(&options->request, "childless", "1");
    AUTO_CLOSE int connection = daemon_ask_any(&options->request, &reply, &failure);

    /* Whoever records the whole job must not make it fail. */
    if (connection < 0 && dft_message_get(&reply, "job")) {
        say("warning: job %s is being recorded already, so this command goes into that recording, "
            "with its options",
            dft_message_get(&reply, "job"));
        return release_and_wait(&child, options->operands, &ran);
    }
    if (connection < 0 || find_preloads(&reply, &child.preloads, &failure)) {
        close(child.gate);
        waitpid(child.pid, NULL, 0);
        return report_failure(&failure);
    }
    print_warnings(&reply);
    warn_of_launcher(options->operands[0]);
    int status = release_and_wait(&child, options->operands, &ran);

    signals_end_a_long_wait(status);
    finish(connection, dft_message_get(&reply, "id") ?: "", options->given[OPTION_QUIET], ran);
    return status;
}
