#include "connection.h"

#include "config.h"
#include "lib/protocol/client.h"
#include "refusals.h"
#include "requests.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#define CONNECTIONS_MAX 4096     /* root may have more */
#define CONNECTIONS_CROWDED 3072 /* from here on, a user gets only a few */
#define CONNECTIONS_FEW 8
#define IDLE_TIMEOUT_MS 10000 /* unless the client has started a recording */
#define MESSAGE_TIMEOUT_MS 2000
#define REPLIES_WAIT_NS (2 * NS_PER_SECOND)

struct client {
    int socket;
    enum door door;
    struct user_count *count;
};

struct user_count {
    uint64_t uid;
    unsigned connections;
    UT_hash_handle hh;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct user_count *counts;
static unsigned connection_count, private_count, replies_due;
static bool leaving;
static int changed_fd = -1;
static const struct failure *standing_failure;

int connections_changed_fd(void)
{
    return changed_fd = changed_fd < 0 ? eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) : changed_fd;
}

void connections_refuse_with(const struct failure *failure)
{
    standing_failure = failure;
}

static bool decide_to_leave(unsigned clients_that_do_not_count)
{
    LOCKED(&mutex);

    return leaving = leaving || (private_count == clients_that_do_not_count && !sessions_count());
}

bool connections_decide_to_leave(void)
{
    return decide_to_leave(0);
}

void connections_finish_replies(void)
{
    for (uint64_t end_ns = now_ns() + REPLIES_WAIT_NS; LOAD(replies_due) && now_ns() < end_ns;)
        usleep(1000);
    refusals_flush();
}

static void refuse(int socket, enum door door, uid_t uid, const struct failure *failure)
{
    AUTO_MESSAGE struct dft_message reply = {};

    if (door == DOOR_SERVICE)
        refusals_log(uid, &reply, failure);
    failure_to_reply(failure, &reply);
    dft_message_send(socket, &reply, 0);
}

static int explain_bad_message(int error, struct failure *failure)
{
    if (error == -EMSGSIZE)
        return fail(failure, EBADMSG,
                    "the request is over %u KiB; give fewer data dirs or DFTRACER_* variables",
                    DFT_REQUEST_MAX >> 10);
    if (error == -EPROTONOSUPPORT)
        return fail(failure, EBADMSG,
                    "the client speaks a later protocol than version %d; upgrade dftracerd",
                    DFT_PROTOCOL_VERSION);
    return fail(failure, EBADMSG,
                "the request is cut short or is not of this protocol; see docs/protocol.md");
}

static bool ends_recordings(const struct dft_message *fields)
{
    return equals(dft_message_get(fields, "op"), "stop") ||
           equals(dft_message_get(fields, "op"), "wait");
}

static bool answer(struct client *client, struct connection *connection,
                   const struct dft_message *fields)
{
    AUTO_MESSAGE struct dft_message reply = {};
    struct failure failure = {};
    struct request request = {connection, &connection->caller, fields, &reply,
                              &failure,   client->socket};
    int result = standing_failure
                     ? fail(&failure, standing_failure->error, "%s", standing_failure->text)
                     : request_handle(&request);

    if (result) {
        if (client->door == DOOR_SERVICE)
            refusals_log(connection->caller.user.uid, fields, &failure);
        failure_to_reply(&failure, &reply);
    }
    if (dft_message_get(fields, "revision"))
        dft_add_revision(&reply);
    bool last =
        client->door == DOOR_PRIVATE && (result || ends_recordings(fields)) && decide_to_leave(1);

    if (last) {
        dft_message_add(&reply, "leaving", "1");
        eventfd_write(changed_fd, 1);
    }
    result = dft_message_send(client->socket, &reply, MESSAGE_TIMEOUT_MS);
    if (last)
        client->socket = -1; /* it closes as we exit, which older clients wait for */
    return !result && !last && failure.error != EBADMSG;
}

static bool serve_request(struct client *client, struct connection *connection)
{
    AUTO_MESSAGE struct dft_message fields = {};
    struct failure failure;

    if (poll(&(struct pollfd){client->socket, POLLIN, 0}, 1,
             connection->started ? -1 : IDLE_TIMEOUT_MS) <= 0)
        return false;
    int result = dft_message_receive(client->socket, &fields, DFT_REQUEST_MAX, MESSAGE_TIMEOUT_MS);

    if (result && result != -ECONNRESET) {
        explain_bad_message(result, &failure);
        refuse(client->socket, client->door, connection->caller.user.uid, &failure);
    }
    if (result)
        return false;
    INCREASE(replies_due, 1);
    bool goes_on = answer(client, connection, &fields);

    INCREASE(replies_due, -1);
    return goes_on;
}

static void release(struct client *client)
{
    LOCKED(&mutex);

    connection_count--;
    private_count -= client->door == DOOR_PRIVATE;
    if (--client->count->connections == 0) {
        HASH_DEL(counts, client->count);
        free(client->count);
    }
    if (client->door == DOOR_PRIVATE)
        eventfd_write(changed_fd, 1);
    free(client);
}

static int check_access(const struct client *client, const struct credentials *user,
                        struct failure *failure)
{
    if (client->door == DOOR_PRIVATE && user->uid != geteuid())
        return fail(failure, EPERM, "permission denied: this is another user's private daemon");
    if (client->door == DOOR_SERVICE && !config_allows(user))
        return fail(failure, EPERM,
                    "permission denied: uid %u may not use this service; ask your "
                    "administrator to add you to `allow` in its configuration",
                    user->uid);
    return 0;
}

static void *serve(void *argument)
{
    struct client *client = argument;
    struct connection connection = {.on_beacon = client->door == DOOR_BEACON};
    struct failure failure;

    if (caller_identify(&connection.caller, client->socket, &failure) ||
        check_access(client, &connection.caller.user, &failure))
        refuse(client->socket, client->door, connection.caller.user.uid, &failure);
    else
        while (serve_request(client, &connection))
            ;
    session_drop(&connection.started);
    caller_destroy(&connection.caller);
    close_fd(&client->socket); /* with no lock held: descriptors that were sent to it close too */
    release(client);
    return NULL;
}

static int admit(struct client *client, uid_t uid, struct failure *failure)
{
    LOCKED(&mutex);

    TABLE_FIND(counts, uid, client->count);
    if (leaving)
        return -ESHUTDOWN; /* no answer: the client then starts another daemon */
    unsigned own = client->count ? client->count->connections : 0;

    if (uid != 0 && own >= config.limits.connections)
        return fail(failure, EUSERS,
                    "you have reached the limit of %lu connections; close some, or have "
                    "limits.connections raised",
                    config.limits.connections);
    if (uid != 0 &&
        connection_count >= (own < CONNECTIONS_FEW ? CONNECTIONS_MAX : CONNECTIONS_CROWDED))
        return fail(failure, EUSERS, "the daemon is at its limit, with %u connections; try again",
                    connection_count);
    if (!client->count) {
        client->count = NEW(struct user_count);
        client->count->uid = uid;
        TABLE_ADD(counts, uid, client->count);
    }
    client->count->connections++;
    connection_count++;
    private_count += client->door == DOOR_PRIVATE;
    return 0;
}

/* A flood of these would otherwise cost a thread each, and keep the others waiting. */
static bool has_hung_up(int socket)
{
    return poll(&(struct pollfd){socket, 0, 0}, 1, 0) > 0;
}

void connection_accept(int socket, enum door door)
{
    if (door != DOOR_PRIVATE && has_hung_up(socket)) {
        close(socket);
        return;
    }
    struct client *client = NEW(struct client);
    struct ucred peer = {.uid = -1};
    struct failure failure;

    *client = (struct client){.socket = socket, .door = door};
    getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)});
    int result = admit(client, peer.uid, &failure);

    if (result) {
        if (result != -ESHUTDOWN)
            refuse(socket, door, peer.uid, &failure);
        close(socket);
        free(client);
    } else if (start_thread("dft-client", serve, client)) {
        fail(&failure, EUSERS, "the daemon cannot start a thread; try again");
        refuse(socket, door, peer.uid, &failure);
        close(socket);
        release(client);
    }
}
