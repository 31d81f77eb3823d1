/* The life of a flight recorder: when it dumps, and what it tells of itself. */
#pragma once

#include "session.h"

/* These do nothing for a recording of another kind. */
int flight_start(struct session *session);
/* Adds `keep_last` to the reply to a start, and a warning if it gets less memory than it asks. */
void flight_introduce(struct session *session, struct dft_message *reply);
/* Waits for the dump under way, and allows no other. The recording may then close. */
void flight_close(struct session *session);
/* Every process has left. Makes the last dump, if one is due, and lets go of the rest. */
void flight_finish(struct session *session);
void flight_describe(struct session *session, json_t *description);

/* Dumps those of the list, which ends in NULL, that are flight recorders. */
int flight_answer(struct session **sessions, struct dft_message *reply, struct failure *failure);
