/* Bringing running processes into a recording. Their later children come in through the kernel. */
#pragma once

#include "session.h"

/* Fails if the process must never be recorded. */
int enrol_check_target(int proc, struct failure *failure);

/* One process with no children, and no probes to look for. Returns its serial. -EBUSY if it is
 * in too many recordings, and -EEXIST if in this one. */
int enrol_process(struct session *session, const struct caller *caller, int proc, uint16_t layers,
                  struct failure *failure);

/* Only the processes that enter the cgroup, or fork or exec in it, from now on. */
int enrol_watch_cgroup(struct session *session, struct failure *failure);

/* These leave out what the caller may not trace, with a warning in the reply. */
int enrol_tree(struct session *session, const struct caller *caller, int proc,
               struct dft_message *reply, struct failure *failure);
int enrol_cgroup(struct session *session, const struct caller *caller, struct dft_message *reply,
                 struct failure *failure);
