/* The node's limits and each user's. Whoever passes the list of sessions holds its lock. */
#pragma once

#include "session.h"

bool quotas_memory_is_exceeded(void);
int quotas_check_room(struct session *sessions, const struct caller *caller,
                      struct failure *failure);
/* Shares the user's limit on processes among their recordings. */
void quotas_share_processes(struct session *sessions, struct session *session);

/* Whether this is the recording to end: for the node's memory, or its user's memory or bytes. */
bool quotas_is_heaviest(struct session *sessions, struct session *session);
bool quotas_has_most_memory_over(struct session *sessions, struct session *session);
bool quotas_has_most_bytes_over(struct session *sessions, struct session *session);
/* A flight recorder holds less, where holding all would end some recording at a limit. */
void quotas_limit_keeper(struct session *sessions, struct session *session);
/* The daemon's, without the region rings, which are the jobs' own memory. */
uint64_t quotas_resident_bytes(void);
