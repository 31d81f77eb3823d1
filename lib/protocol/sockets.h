/* Unix sockets that are safe to open inside someone else's program. */
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

struct dft_address {
    struct sockaddr_un name;
    socklen_t length;
};

struct dft_address dft_abstract_address(const char *name);

/* Each returns a non-blocking, close-on-exec socket, or a negative errno. */
int dft_open_socket(void);
int dft_connect_to(const struct dft_address *address);
/* -EPERM if the listener is neither root nor this user. */
int dft_connect_to_trusted(const struct dft_address *address);
/* The same, with the socket `spare` if that is one. If nobody listens, it leaves one there. */
int dft_try_trusted(const struct dft_address *address, int *spare);
/* Waits some seconds for room in the listener's backlog. */
int dft_wait_in_line(const struct dft_address *address);
