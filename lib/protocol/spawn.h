/* Starting a private daemon where there is no service, unseen by the program that does it. */
#pragma once

#include <stdbool.h>

/* `dftracerd private` finds its listening socket here. */
#define DFT_PRIVATE_LISTEN_FD 3

struct dft_attempt {
    /*
     * The connection, still open, or a negative errno. For a private daemon, -EPERM without the
     * privilege to load kernel programs, and -ENOENT if dftracerd cannot be found.
     */
    int fd;
    bool is_private;
    int error; /* what `ask` returned */
};

/*
 * Has `ask` talk to the service, or else to this user's private daemon, which is started if there
 * is none. -ECONNRESET from a private one means that it was just leaving, so another is asked.
 */
struct dft_attempt dft_ask_any_daemon(int (*ask)(int fd, bool is_private, void *context),
                                      void *context);
