/* A request of the control protocol, while it is being answered. */
#pragma once

#include "sessions.h"

struct connection {
    struct caller caller;
    bool on_beacon;
    struct session *started; /* the last that it started, whose summary it may still want */
};

struct request {
    struct connection *connection;
    const struct caller *caller;
    const struct dft_message *fields;
    struct dft_message *reply;
    struct failure *failure;
    int socket;
};
