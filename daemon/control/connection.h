/* Clients' connections. Each has a thread, so that a slow or hostile one delays only itself. */
#pragma once

#include "lib/base/failure.h"

enum door {
    DOOR_SERVICE,
    DOOR_PRIVATE, /* for this user alone */
    DOOR_BEACON,
};

/* Takes over the socket. */
void connection_accept(int socket, enum door door);

/* Has every request answered with this failure, as when the programs did not load. */
void connections_refuse_with(const struct failure *failure);

/* For a private daemon: true, for good, once it has no client and no recording. */
bool connections_decide_to_leave(void);
/* Becomes readable when that may have changed. */
int connections_changed_fd(void);

/* Waits a little for the replies that are being made. */
void connections_finish_replies(void);
