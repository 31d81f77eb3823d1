/* A private folder on node-local disk, where traces wait until they are moved into place. */
#pragma once

#include "folder.h"
#include "lib/base/failure.h"

/* Makes the folder under `parent`, and leaves a note in `destination` that says where it is. */
int spool_open(struct folder *parent, struct folder *destination, struct folder **spool,
               struct failure *failure);

/* Queues a closed file for moving, and returns how many have been queued in all. */
uint64_t spool_add(const char *stem, unsigned suffix, uint64_t events);
bool spool_is_empty(void);

/*
 * Copies a few megabytes of the oldest file. Once that is dealt with, the reply has `moved`, how
 * many have been in all, and one of `trace`, where it now lies, `lost`, its events, and
 * `no_room`, if it is set aside for spool_retry.
 */
int spool_move_some(struct dft_message *reply, struct failure *failure);
/*
 * Queues again what was set aside, for its last try, and replies `spooled`. No sooner than the
 * end, since each try fills the disk that the job may be writing to.
 */
int spool_retry(struct dft_message *reply);

/* Removes the folder and the note, unless a trace is left. Fails if one is. */
int spool_close(struct failure *failure);
