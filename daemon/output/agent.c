#include "agent.h"

#include "lib/base/deadline.h"
#include "spawner.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#define START_TIMEOUT_MS 30000
#define DEATH_PATIENCE_NS NS_PER_SECOND

static int spawn(struct agent *agent, int root, int cwd)
{
    int ends[2];

    if (root < 0 || cwd < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return -errno;
    AUTO_CLOSE int theirs = ends[1];

    agent->socket = ends[0];
    agent->pid = spawner_spawn(CHILD_AGENT, (int[]){theirs, root, cwd});
    return agent->pid < 0 ? agent->pid : 0;
}

/* Apart from the request, whose fields are the client's. */
static void introduce(struct agent *agent, const struct credentials *user, mode_t umask,
                      struct dft_message *who)
{
    agent->uid = user->uid;
    dft_message_addf(who, "uid", "%u", user->uid);
    dft_message_addf(who, "gid", "%u", user->gid);
    dft_message_addf(who, "privileged", "%d", user->privileged);
    dft_message_addf(who, "umask", "%u", umask);
    for (size_t i = 0; i < user->group_count; i++)
        dft_message_addf(who, "group", "%u", user->groups[i]);
}

static int take_reply(struct agent *agent, int send_result, int timeout_ms,
                      struct dft_message *reply, struct failure *failure)
{
    int result =
        send_result ?: dft_message_receive(agent->socket, reply, DFT_REPLY_MAX, timeout_ms);

    if (result == -ETIMEDOUT)
        return fail(failure, ETIMEDOUT,
                    "the output folder, the spool, a data dir or the configuration file "
                    "does not answer; check that file system");
    if (result)
        return fail(failure, EPIPE,
                    "the process that writes the traces is gone (%s); do not kill "
                    "`dftracerd agent`",
                    strerror(-result));
    return failure_from_reply(failure, reply);
}

int agent_start(struct agent *agent, const struct credentials *user, int proc, mode_t umask,
                const struct dft_message *request, struct dft_message *settings,
                struct failure *failure)
{
    AUTO_MESSAGE struct dft_message who = {};
    AUTO_CLOSE int root = openat(proc, "root", O_PATH | O_CLOEXEC);
    AUTO_CLOSE int cwd = openat(proc, "cwd", O_PATH | O_CLOEXEC);
    int result = spawn(agent, root, cwd);

    if (result)
        return fail(failure, EIO, "cannot start the process that writes the traces: %s",
                    strerror(-result));
    introduce(agent, user, umask, &who);
    result = dft_message_send(agent->socket, &who, START_TIMEOUT_MS)
                 ?: dft_message_send(agent->socket, request, START_TIMEOUT_MS);
    result = take_reply(agent, result, START_TIMEOUT_MS, settings, failure);
    if (!result && dft_message_get(settings, "spool_folder"))
        agent->spool = copy_string(dft_message_get(settings, "spool_folder"));
    return result;
}

int agent_start_for_layouts(struct agent *agent, const struct credentials *user, int root)
{
    AUTO_MESSAGE struct dft_message who = {};

    introduce(agent, user, 0, &who);
    dft_message_add(&who, "layouts", "1");
    return spawn(agent, root, root) ?: dft_message_send(agent->socket, &who, START_TIMEOUT_MS);
}

int agent_ask(struct agent *agent, const struct dft_message *request, const void *bytes,
              size_t size, struct dft_message *reply, struct failure *failure)
{
    int result = dft_message_send(agent->socket, request, DFT_FOREVER);

    for (size_t sent = 0; !result && sent < size;) {
        ssize_t count = send(agent->socket, (const char *)bytes + sent, size - sent, MSG_NOSIGNAL);

        if (count >= 0)
            sent += count;
        else if (errno != EINTR)
            result = -errno;
    }
    return take_reply(agent, result, DFT_FOREVER, reply, failure);
}

void agent_interrupt(struct agent *agent)
{
    shutdown(agent->socket, SHUT_RDWR);
}

void agent_end(struct agent *agent)
{
    /* A moment to remove a spool that was never used. */
    if (agent->spool && shutdown(agent->socket, SHUT_WR) == 0)
        poll(&(struct pollfd){agent->socket, 0, 0}, 1, DEATH_PATIENCE_NS / NS_PER_MS);
    free(agent->spool);
    close_fd(&agent->socket);
    if (agent->pid > 0) /* its files are closed, and its user may have stopped it */
        kill_within(DEATH_PATIENCE_NS, agent->uid, agent->pid);
    *agent = NO_AGENT;
}
