/* `dftracerd attach`: a daemon and its one client in one process, speaking the usual protocol. */
#include "control/config.h"
#include "control/server.h"
#include "lib/client/summary.h"
#include "lib/protocol/client.h"
#include "modes.h"

#include <signal.h>
#include <sys/socket.h>

static void *run_server(void *unused)
{
    server_run(-1, DOOR_PRIVATE);
    return unused;
}

static int ask(int connection, const struct dft_message *request, struct dft_message *reply,
               struct failure *failure)
{
    int result = dft_exchange(connection, request, reply, DFT_FOREVER);

    return result ? fail(failure, EIO, "the recording was cut short: %s", strerror(-result))
                  : failure_from_reply(failure, reply);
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
    dft_message_add(&wait, "op", "wait");
    dft_message_add(&wait, "id", dft_message_get(&started, "id"));
    if (ask(connection, &wait, &ended, &failure))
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
    int ends[2];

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
