/* Keeps a recording's summary up to date on disk. These are for the session's own thread. */
#pragma once

#include "session.h"

/* `tenant` is as session_create has it. This one is called before that thread starts. */
void summary_writer_name_user(const struct session *session, uint64_t tenant);
/* Writes it if that is due. */
void summary_writer_tend(struct session *session);
/* Has the kernel tell how the threads that are alive have spent their time. */
void summary_writer_measure_threads(const struct session *session);
/* Once its members have ended. */
void summary_writer_finish(struct session *session);
