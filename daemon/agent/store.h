/* The trace files on disk, in the agent. */
#pragma once

#include "lib/base/failure.h"

/* Makes the output folder, and checks that it can be written. Adds `spool_folder`, if it has one.
 */
int store_open(const struct dft_message *request, struct dft_message *settings,
               struct failure *failure);

struct addition {
    const char *stem; /* if the file is new: APP-PID, or empty for exactly the named file */
    const char *bytes;
    size_t size;
    uint64_t events;
    bool last;
    bool patient; /* if there is no room, it will be sent again */
};

/*
 * All of it or none. The file is closed after the last, and after a failure. The reply gets:
 *   no_room   if the addition is patient, and all is as it was before
 *   trace     the file's path, once it has content; with a spool, only when it is moved
 *   spooled   how many closed files the spool has had
 *   lost      earlier events that went with a removed file
 */
int store_append(uint64_t handle, const struct addition *addition, struct dft_message *reply,
                 struct failure *failure);

/* Moves what the spool still holds into place, finished or not. Fails if any must stay. */
int store_close(struct failure *failure);
