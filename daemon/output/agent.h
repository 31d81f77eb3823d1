/*
 * An agent is a child of the daemon that has become the user, inside the user's root and working
 * directory. Every path that a user names is opened there, never by root.
 */
#pragma once

#include "lib/base/credentials.h"
#include "lib/base/failure.h"

struct agent {
    pid_t pid;
    int socket;
    uid_t uid;
    char *spool; /* its folder on node-local disk, or NULL */
};

#define NO_AGENT ((struct agent){.socket = -1})

/*
 * Starts an agent like the process `proc`, and has it resolve the request's settings; see
 * lib/options/settings.h. Unless they say "idle", it has made the output folder and can write.
 */
int agent_start(struct agent *agent, const struct credentials *user, int proc, mode_t umask,
                const struct dft_message *request, struct dft_message *settings,
                struct failure *failure);

/* Starts one that only answers questions on files' layouts; see daemon/agent/layouts.h. */
int agent_start_for_layouts(struct agent *agent, const struct credentials *user, int root);

/* -EPIPE if the agent is gone. */
int agent_ask(struct agent *agent, const struct dft_message *request, const void *bytes,
              size_t size, struct dft_message *reply, struct failure *failure);

/* Fails the agent_ask under way, and all later ones. */
void agent_interrupt(struct agent *agent);
/* One that is stuck on a file system is left to die, and counts as its user's overdue work. */
void agent_end(struct agent *agent);
