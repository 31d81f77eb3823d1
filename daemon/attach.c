/* `dftracerd attach`: a daemon and its one client in one process, speaking the usual protocol. */
#include "control/config.h"
#include "control/server.h"
#include "lib/client/dumps.h"
#include "lib/client/summary.h"
#include "lib/protocol/client.h"
#include "modes.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

static void *run_server(void *unused)
{
    server_run(-1, DOOR_PRIVATE);
    return unused;
}

static int judge(int result, const struct dft_message *reply, struct failure *failure)
{
    return result ? fail(failure, EIO, "the recording was cut short: %s", strerror(-result))
                  : failure_from_reply(failure, reply);
}

static int ask(int connection, const struct dft_message *request, struct dft_message *reply,
               struct failure *failure)
{
    return judge(dft_exchange(connection, request, reply, DFT_FOREVER), reply, failure);
}

static void dump(const char *id)
{
    AUTO_MESSAGE struct dft_message request = {}, reply = {};
    struct failure failure;
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) {
        say("cannot dump: %m");
        return;
    }
    connection_accept(ends[1], DOOR_PRIVATE);
    dft_message_add(&request, "op", "dump");
    dft_message_add(&request, "id", id);
    if (ask(ends[0], &request, &reply, &failure))
        report_failure(&failure);
    json_auto_t *dumps = dumps_in_reply(&reply);

    print_dumps(dumps, "", false);
    close(ends[0]);
}

static sigset_t dump_signal(void)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    return signals;
}

/* This daemon has no socket for `dftracer-ctl dump`. */
static void dump_at_signals(int connection, const char *id)
{
    sigset_t signals = dump_signal();
    AUTO_CLOSE int fd = signalfd(-1, &signals, SFD_CLOEXEC);
    struct pollfd watched[] = {{connection, POLLIN, 0}, {fd, POLLIN, 0}};
    struct signalfd_siginfo caught;

    while (TEMP_FAILURE_RETRY(poll(watched, 2, -1)) > 0 && !watched[0].revents)
        if (read(fd, &caught, sizeof(caught)) > 0)
            dump(id);
}

static int record(int connection, struct options *options)
{
    AUTO_MESSAGE struct dft_message started = {}, wait = {}, ended = {};
    struct failure failure;

    dft_message_add(&options->request, "pid", options->operands[0]);
    if (ask(connection, &options->request, &started, &failure))
        return report_failure(&failure);
    print_warnings(&started);
    say("attached to pid %s as recording %s; Ctrl-C detaches", options->operands[0],
        dft_message_get(&started, "id"));
    if (dft_message_get(&started, "keep_last"))
        say("keeping the last %s s; `kill -USR1 %d` writes them",
            dft_message_get(&started, "keep_last"), getpid());
    dft_message_add(&wait, "op", "wait");
    dft_message_add(&wait, "id", dft_message_get(&started, "id"));
    int result = dft_message_send(connection, &wait, DFT_FOREVER);

    if (!result)
        dump_at_signals(connection, dft_message_get(&started, "id"));
    result = result ?: dft_message_receive(connection, &ended, DFT_REPLY_MAX, DFT_FOREVER);
    if (judge(result, &ended, &failure))
        return report_failure(&failure);
    return print_summaries(&ended, options->given[OPTION_QUIET], false) ? 0 : EXIT_FAILURE;
}

static int check_operands(char **operands, struct failure *failure)
{
    if (!operands[0] || operands[1])
        return fail(failure, EINVAL, "attach takes one pid; see `dftracerd --help`");
    return check_number(operands[0], "a process id", failure);
}

int attach_main(struct options *options)
{
    struct failure failure;
    pthread_t server;
    sigset_t signals = dump_signal();
    int ends[2];

    sigprocmask(SIG_BLOCK, &signals, NULL);
    if (check_operands(options->operands, &failure) || config_read_environment(&failure) ||
        server_prepare(true, &failure))
        return report_failure(&failure);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) ||
        (errno = pthread_create(&server, NULL, run_server, NULL))) {
        say("cannot start: %m");
        return EXIT_FAILURE;
    }
    connection_accept(ends[1], DOOR_PRIVATE);
    int status = record(ends[0], options);

    kill(getpid(), SIGTERM); /* the server's cue, unless it has had one */
    pthread_join(server, NULL);
    return status;
}
