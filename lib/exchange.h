/* Asking a daemon from inside a program, which must never be left hanging. */
#ifndef DFT_EXCHANGE_H
#define DFT_EXCHANGE_H

#include "process.h"
#include "protocol/client.h"

#include <sys/types.h>

#define DFT_STOPPED_CHECK_MS 1000

/* The reply to hello or finalize. These use no heap, since programs FINI in signal handlers. */
struct dft_short_reply {
    struct dft_message message;
    char buffer[2048];
};

/* 0 if the peer is outside our pid namespace. */
pid_t dft_peer_pid(int fd);
bool dft_is_stopped(pid_t pid);
bool dft_has_flag(const struct dft_message *message, const char *key);

/* These wait for a busy daemon until the deadline, but not for a stopped one: -ESRCH. */
int dft_send_and_wait(struct dft_process *process, int fd, const struct dft_message *request,
                      int timeout_ms);
/* Up to three fields of 31 bytes. Those that are empty are left out. */
#define DFT_FIELDS(...) ((const char *const[]){__VA_ARGS__, NULL})
int dft_ask_briefly(struct dft_process *process, int fd, const char *const *given,
                    struct dft_short_reply *reply, int timeout_ms);
/* Their error, in words that follow "dftracerd". */
const char *dft_describe_silence(int error);

#endif
