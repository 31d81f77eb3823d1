/* Where a thread waits, in words. */
#pragma once

#include "bpf/waits.h"
#include "daemon/capture/process.h"

struct site_words {
    const char *call; /* or NULL */
    char object[300]; /* what it waits on, as /proc/PID/fd shows it, if that is no file; or "" */
    char peer[SOCKET_ADDRESS_MAX + 16]; /* a socket's other end, or "" */
};

/* `bytes` is the site's path. */
void site_put_in_words(const struct wait_site *site, const char *bytes, struct site_words *words);
/*
 * Its file, by the id if the process's recordings know that. It may be none; see target_exists.
 * The caller drops `target->file`, whatever the result.
 */
int site_find_file(struct process *process, const struct wait_site *site, const char *bytes,
                   struct target *target);
