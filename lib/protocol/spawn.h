/* Starting a private daemon where there is no service, unseen by the program that does it. */
#pragma once

#include <stdbool.h>

/* `dftracerd private` finds its listening socket here. */
#define DFT_PRIVATE_LISTEN_FD 3

struct dft_attempt {
    /*
     * The connection, still open, or a negative errno. For a private daemon, -EPERM if kernel
     * programs are needed and there is no privilege to load them, and -ENOENT if dftracerd cannot
     * be found.
     */
    int fd;
    bool is_private;
    int error; /* what `ask` returned */
};

enum dft_need { DFT_NEEDS_KERNEL, DFT_REGIONS_WILL_DO };

/*
 * Has `ask` talk to the service, or else to this user's private daemon, which is started if there
 * is none. -ECONNRESET from a private one means that it was just leaving, so another is asked.
 */
struct dft_attempt dft_ask_any_daemon(int (*ask)(int fd, bool is_private, void *context),
                                      void *context, enum dft_need need);
