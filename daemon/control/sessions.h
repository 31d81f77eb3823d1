/* The recordings on this node, each with a thread that sees it to its end. */
#pragma once

#include "session.h"

#define AUTO_SESSIONS CLEANUP(sessions_drop_list)

/* Has each start and stop logged, as a service should. */
void sessions_enable_log(void);

/* Refuses as session_create would, before any work is spent on the request. */
int sessions_check_room(const struct caller *caller, struct failure *failure);

/*
 * Makes a recording with no processes yet, taking over the agent. Enrol them, then call
 * session_run, or session_abandon if that failed. `tenant` says whose job it is: if root
 * records it, its load is still theirs.
 */
int session_create(const struct caller *caller, const char *target, uint64_t tenant,
                   struct agent *agent, const struct dft_message *settings,
                   struct session **session, struct failure *failure);
void session_run(struct session *session);
void session_abandon(struct session *session);

void session_request_stop(struct session *session, const char *reason);
/* The summary, or NULL if the recording has not ended by then. */
const char *session_wait(struct session *session, uint64_t timeout_ns);

bool session_is_stopping(struct session *session);

/* While pinned, a recording does not begin to close. False if it already has. */
bool session_pin(struct session *session);
void session_unpin(struct session *session);

/* These lists hold references, and end in NULL. A caller sees their own, and root or NULL all. */
/* The newest last, and never the site's. */
struct session **sessions_of_process(int proc, uint32_t *serial);
struct session **sessions_visible_to(const struct caller *caller);
void sessions_drop_list(struct session ***list);

unsigned sessions_count(void);
/* By all recordings since the daemon began. */
uint64_t sessions_lost_events(void);
/* Stops them all, refuses new ones, and waits until their files are complete. */
void sessions_shut_down(void);
/* Becomes readable whenever a recording has ended. */
int sessions_ended_fd(void);
