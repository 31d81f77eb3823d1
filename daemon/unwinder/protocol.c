#include "protocol.h"

#include <sys/socket.h>

struct label {
    uint32_t kind, size;
};

struct rights {
    _Alignas(struct cmsghdr) char bytes[CMSG_SPACE(PARCEL_FDS * sizeof(int))];
};

static void skip_sent(struct msghdr *message, size_t sent)
{
    for (; message->msg_iovlen && sent >= message->msg_iov->iov_len; message->msg_iovlen--)
        sent -= message->msg_iov++->iov_len;
    if (message->msg_iovlen)
        *message->msg_iov = (struct iovec){(char *)message->msg_iov->iov_base + sent,
                                           message->msg_iov->iov_len - sent};
    message->msg_controllen = 0;
}

int parcel_send(int socket, enum parcel_kind kind, const struct iovec *parts, size_t part_count,
                const int *fds)
{
    struct label label = {kind, 0};
    struct iovec all[1 + PARTS_MAX] = {PART(label)};
    struct rights rights = {};
    struct msghdr message = {.msg_iov = all, .msg_iovlen = 1 + part_count};
    size_t fd_count = 0;

    for (size_t i = 0; i < part_count; i++)
        label.size += (all[1 + i] = parts[i]).iov_len;
    while (fds && fd_count < PARCEL_FDS && fds[fd_count] >= 0)
        fd_count++;
    if (fd_count) {
        struct cmsghdr *header = message.msg_control = rights.bytes;

        message.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
        *header = (struct cmsghdr){CMSG_LEN(fd_count * sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
        memcpy(CMSG_DATA(header), fds, fd_count * sizeof(int));
    }
    while (message.msg_iovlen) {
        ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL));

        if (sent < 0)
            return -errno;
        skip_sent(&message, sent);
    }
    return 0;
}

static int receive_whole(int socket, struct msghdr *message)
{
    ssize_t count = TEMP_FAILURE_RETRY(recvmsg(socket, message, MSG_WAITALL | MSG_CMSG_CLOEXEC));

    return count < 0 ? -errno : (size_t)count == message->msg_iov->iov_len ? 0 : -EPIPE;
}

int parcel_receive(int socket, size_t size_limit, bool takes_fds, struct parcel *parcel)
{
    struct label label;
    struct rights rights = {};
    struct msghdr message = {.msg_iov = &PART(label),
                             .msg_iovlen = 1,
                             .msg_control = takes_fds ? rights.bytes : NULL,
                             .msg_controllen = takes_fds ? sizeof(rights) : 0};

    parcel_free(parcel);
    int result = receive_whole(socket, &message);
    const struct cmsghdr *header = result ? NULL : CMSG_FIRSTHDR(&message);

    if (header && header->cmsg_type == SCM_RIGHTS)
        memcpy(parcel->fds, CMSG_DATA(header), header->cmsg_len - CMSG_LEN(0));
    if (result || label.size > size_limit)
        return result ?: -EMSGSIZE;
    parcel->kind = label.kind;
    parcel->size = label.size;
    parcel->bytes = must(malloc(label.size + 1));
    parcel->bytes[label.size] = '\0';
    message =
        (struct msghdr){.msg_iov = &(struct iovec){parcel->bytes, label.size}, .msg_iovlen = 1};
    return label.size ? receive_whole(socket, &message) : 0;
}

void parcel_free(struct parcel *parcel)
{
    for (int i = 0; i < PARCEL_FDS; i++)
        close_fd(&parcel->fds[i]);
    free(parcel->bytes);
    *parcel = NO_PARCEL;
}
