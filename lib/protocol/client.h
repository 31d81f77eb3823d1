/* Finding and asking a running daemon. Shared by dftracer-ctl and libdftracer: libc alone. */
#ifndef DFT_PROTOCOL_CLIENT_H
#define DFT_PROTOCOL_CLIENT_H

#include "message.h"
#include "sockets.h"

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/stat.h>

#define DFT_REVISION 2 /* see revisions.h */
#define DFT_DEFAULT_SOCKET "/run/dftracer/dftracerd.sock"

/* The service's socket has this bit in its mode while nothing is being recorded. */
#define DFT_IDLE_MODE S_ISVTX

/* Set by `dftracer-ctl run`, or by hand: so many seccomp filters are known to allow sockets. */
#define DFT_FILTERS_VARIABLE "DFTRACER_SECCOMP_FILTERS"

/*
 * Every daemon also listens on the first free one of these abstract sockets. It holds the datagram
 * socket of that name too, which takes a byte only from a process that it does not record.
 */
#define DFT_BEACON_FORMAT "dftracerd/beacon/%d"
#define DFT_BEACON_COUNT 16

/* Empty if it is not set, or the program is setuid. */
static inline const char *dft_setting(const char *variable)
{
    return secure_getenv(variable) ?: "";
}

/* DFTRACER_SOCKET, or the default. */
const char *dft_service_path(void);
bool dft_service_is_idle(void);
struct dft_address dft_private_address(void);
struct dft_address dft_beacon_address(int index);

/* Each returns a close-on-exec socket or a negative errno, and never blocks for long. */

int dft_connect_service(void);
int dft_connect_service_at_once(void); /* -EAGAIN if others are waiting */
/* -EPERM if the listener is neither root nor this user. */
int dft_connect_beacon(int index);
/* This user's private daemon. -ECONNREFUSED if there is none; spawn.h starts one. */
int dft_connect_private(void);

static inline bool dft_means_no_service(int error)
{
    return error == -ENOENT || error == -ECONNREFUSED;
}

/* Ends a connection, even if a forked child holds a copy of it. */
void dft_disconnect(int fd);

/* A daemon answers a request that has this field with its own. */
void dft_add_revision(struct dft_message *message);

/* Adds `revision`, `cwd`, and an `env` field for HOME and each DFTRACER_* variable. */
void dft_request_add_context(struct dft_message *request);

/* One request and its reply. A refusal is a reply: this returns 0 for it. */
int dft_exchange(int fd, const struct dft_message *request, struct dft_message *reply,
                 int timeout_ms);

#endif
