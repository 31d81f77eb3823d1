#include "daemon.h"

#include "lib/protocol/client.h"
#include "lib/protocol/revisions.h"
#include "lib/protocol/spawn.h"

#define STATUS_TIMEOUT_MS 15000

static int explain(int error, struct failure *failure)
{
    const char *path = dft_service_path();

    switch (-error) {
    case EPERM:
        return fail(failure, EPERM,
                    "no dftracerd service answers at %s, and tracing without one needs root; "
                    "run this with sudo, or ask your administrator to start the service",
                    path);
    case ENOENT:
        return fail(failure, ENOENT,
                    "no dftracerd service answers at %s, and the dftracerd program was "
                    "not found; install it beside dftracer-ctl, or set DFTRACER_DAEMON",
                    path);
    case ECONNREFUSED:
        return fail(failure, ECONNREFUSED,
                    "no dftracerd service answers at %s; start it (systemctl start "
                    "dftracerd), or set DFTRACER_SOCKET",
                    path);
    case ECONNRESET:
    case EPIPE:
        return fail(
            failure, ECONNRESET,
            "the daemon went away; any trace is readable up to that moment, but has no `end`");
    default:
        return fail(failure, EIO, "cannot talk to dftracerd at %s: %s; see `dftracer-ctl doctor`",
                    path, strerror(-error));
    }
}

/* As dft_exchange, but refuses on an older daemon's behalf what that would ignore. */
static int exchange(int connection, const struct dft_message *request, struct dft_message *reply,
                    int timeout_ms)
{
    AUTO_MESSAGE struct dft_message question = {};
    char lacks[DFT_LACKS_SIZE];

    if (!dft_lacks(DFT_FIRST_REVISION, request, lacks))
        return dft_exchange(connection, request, reply, timeout_ms);
    dft_message_add(&question, "op", "find"); /* which changes nothing, and every daemon takes */
    dft_message_addf(&question, "pid", "%d", getpid());
    dft_add_revision(&question);
    int result = dft_exchange(connection, &question, reply, timeout_ms);

    /* A refusal of the connection itself is the answer to any request. */
    if (result || dft_message_get(reply, "leaving") ||
        (dft_message_get(reply, "error") && !dft_message_get(reply, "revision")))
        return result;
    int revision = dft_revision_of(reply);

    dft_message_free(reply);
    if (!dft_lacks(revision, request, lacks))
        return dft_exchange(connection, request, reply, timeout_ms);
    dft_message_add(reply, "code", "failed");
    dft_message_addf(reply, "error",
                     "the running dftracerd is older than this dftracer-ctl, and lacks %s; ask "
                     "your administrator to upgrade it",
                     lacks);
    return 0;
}

int daemon_connect(struct failure *failure)
{
    int connection = dft_connect_service();

    if (dft_means_no_service(connection))
        connection = dft_connect_private();
    return connection < 0 ? explain(connection, failure) : connection;
}

int daemon_ask(int connection, const struct dft_message *request, struct dft_message *reply,
               struct failure *failure)
{
    int result = exchange(connection, request, reply, DFT_FOREVER);

    return result ? explain(result, failure) : failure_from_reply(failure, reply);
}

int daemon_ask_status(json_t **status, struct failure *failure)
{
    AUTO_MESSAGE struct dft_message request = {}, reply = {};
    AUTO_CLOSE int connection = daemon_connect(failure);

    if (connection < 0)
        return connection;
    dft_message_add(&request, "op", "status");
    int result = dft_exchange(connection, &request, &reply, STATUS_TIMEOUT_MS);

    if (result)
        return explain(result == -ECONNRESET ? -ECONNREFUSED : result, failure);
    if ((result = failure_from_reply(failure, &reply)))
        return result;
    *status = json_loads(dft_message_get(&reply, "status") ?: "", 0, NULL);
    return *status ? 0 : explain(-EBADMSG, failure);
}

int daemon_ask_service(const struct dft_message *request, struct dft_message *reply, int timeout_ms,
                       struct failure *failure)
{
    AUTO_CLOSE int connection = dft_connect_service();
    int result = connection < 0 ? connection : exchange(connection, request, reply, timeout_ms);

    if (result)
        return explain(result == -ENOENT ? -ECONNREFUSED : result, failure);
    return failure_from_reply(failure, reply) ?: take_fd(&connection);
}

struct question {
    const struct dft_message *request;
    struct dft_message *reply;
};

static int put_question(int connection, bool is_private, void *context)
{
    const struct question *question = context;

    (void)is_private;
    return exchange(connection, question->request, question->reply, START_TIMEOUT_MS);
}

int daemon_ask_any(const struct dft_message *request, struct dft_message *reply,
                   struct failure *failure)
{
    struct dft_attempt attempt =
        dft_ask_any_daemon(put_question, &(struct question){request, reply}, DFT_NEEDS_KERNEL);
    AUTO_CLOSE int connection = attempt.fd;

    if (connection < 0 || attempt.error)
        return explain(attempt.error ?: connection, failure);
    return failure_from_reply(failure, reply) ?: take_fd(&connection);
}
