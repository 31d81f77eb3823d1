#include "exchange.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* Not strerror, which may allocate and read message catalogues. */
const char *dft_describe_silence(int error)
{
    switch (-error) {
    case ESRCH:
        return "is stopped";
    case ETIMEDOUT:
    case EAGAIN:
        return "does not answer";
    case ECONNRESET:
    case EPIPE:
        return "has gone";
    case EBADMSG:
    case EPROTONOSUPPORT:
        return "gave a reply that this library cannot read";
    case EMSGSIZE:
        return "cannot take settings this long";
    default:
        return "cannot be reached";
    }
}

bool dft_has_flag(const struct dft_message *message, const char *key)
{
    return strcmp(dft_message_get(message, key) ?: "", "1") == 0;
}

pid_t dft_peer_pid(int fd)
{
    struct ucred peer = {0};
    socklen_t size = sizeof(peer);

    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size);
    return peer.pid;
}

bool dft_is_stopped(pid_t pid)
{
    char text[128];

    snprintf(text, sizeof(text), "/proc/%d/stat", pid);
    int fd = open(text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;

    ssize_t length = read(fd, text, sizeof(text) - 1);
    close(fd);
    text[length > 0 ? length : 0] = '\0';
    return strncmp(strrchr(text, ')') ?: "", ") T", 3) == 0;
}

static int await_reply(struct dft_process *process, int fd, int timeout_ms)
{
    int64_t now = dft_monotonic_ms(), deadline = now + timeout_ms;
    pid_t daemon = dft_peer_pid(fd);
    int64_t next_check = now + (daemon == process->stopped_pid ? 0 : DFT_STOPPED_CHECK_MS);
    struct pollfd reply = {.fd = fd, .events = POLLIN};

    while ((now = dft_monotonic_ms()) < deadline) {
        if (now >= next_check) {
            if (daemon && dft_is_stopped(daemon)) {
                process->stopped_pid = daemon;
                return -ESRCH;
            }
            next_check = now + DFT_STOPPED_CHECK_MS;
        }
        if (poll(&reply, 1, (next_check < deadline ? next_check : deadline) - now) > 0)
            return 0;
    }
    return -ETIMEDOUT;
}

int dft_send_and_wait(struct dft_process *process, int fd, const struct dft_message *request,
                      int timeout_ms)
{
    int error =
        request->length > DFT_REQUEST_MAX ? -EMSGSIZE : dft_message_send(fd, request, timeout_ms);

    return error && error != -EPIPE ? error : await_reply(process, fd, timeout_ms);
}

int dft_ask_briefly(struct dft_process *process, int fd, const char *const *given,
                    struct dft_short_reply *reply, int timeout_ms)
{
    char fields[128], *end = fields;

    for (; *given; given++)
        if (**given)
            end = stpcpy(end, *given) + 1;
    end = stpcpy(end, "patient=1") + 1;

    struct dft_message request = {.fields = fields, .length = end - fields};
    int error = dft_send_and_wait(process, fd, &request, timeout_ms);

    while (!error) {
        error = dft_message_receive_into(fd, &reply->message, reply->buffer, sizeof(reply->buffer),
                                         DFT_STOPPED_CHECK_MS);
        if (error || !dft_has_flag(&reply->message, "working"))
            break;
        error = await_reply(process, fd, timeout_ms);
    }
    return error;
}
