#include "sockets.h"

#include "message.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#define BACKLOG_WAIT_MS 3000

struct dft_address dft_abstract_address(const char *name)
{
    struct dft_address address = {.name.sun_family = AF_UNIX};

    address.length = stpcpy(address.name.sun_path + 1, name) - (char *)&address.name;
    return address;
}

/* Stays above the standard streams: a program that closed one may still write to it. */
int dft_open_socket(void)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd < 0)
        return -errno;
    if (fd > STDERR_FILENO)
        return fd;

    int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(fd);
    return moved < 0 ? -EMFILE : moved;
}

int dft_connect_to(const struct dft_address *address)
{
    int fd = dft_open_socket();

    if (fd < 0 || connect(fd, (const struct sockaddr *)&address->name, address->length) == 0)
        return fd;

    int error = -errno;
    close(fd);
    return error;
}

/* Anyone can bind an abstract name, so the listener is checked before it is told anything. */
int dft_try_trusted(const struct dft_address *address, int *spare)
{
    struct ucred peer;
    socklen_t size = sizeof(peer);
    int fd = *spare = *spare < 0 ? dft_open_socket() : *spare;

    if (fd < 0)
        return fd;
    if (connect(fd, (const struct sockaddr *)&address->name, address->length) != 0)
        return -errno;
    *spare = -1;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
        (peer.uid == 0 || peer.uid == geteuid()))
        return fd;
    close(fd);
    return -EPERM;
}

int dft_connect_to_trusted(const struct dft_address *address)
{
    int spare = -1, fd = dft_try_trusted(address, &spare);

    if (spare >= 0)
        close(spare);
    return fd;
}

/* Another user can fill the backlog. Only a blocking connect is woken when there is room. */
int dft_wait_in_line(const struct dft_address *address)
{
    struct timeval turn = {.tv_usec = 100000};
    int fd = dft_open_socket(), error = -EAGAIN;

    if (fd < 0)
        return fd;
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &turn, sizeof(turn));
    fcntl(fd, F_SETFL, 0);
    for (int64_t end = dft_monotonic_ms() + BACKLOG_WAIT_MS;
         (error == -EAGAIN || error == -EINTR) && dft_monotonic_ms() < end;)
        error = connect(fd, (const struct sockaddr *)&address->name, address->length) ? -errno : 0;
    fcntl(fd, F_SETFL, O_NONBLOCK);
    if (error)
        close(fd);
    return error ?: fd;
}
