/* Asking a daemon, with errors put for people. */
#pragma once

#include "lib/base/failure.h"

#include <jansson.h>

/* A status lists this many of a recording's files, at most. */
#define STATUS_FILES_MAX 100

#define START_TIMEOUT_MS 120000

/* Helpers such as Python's resource tracker leave just after their command. */
#define DESCENDANTS_GRACE "250ms"

/* The service, or else this user's private daemon if one runs. -ECONNREFUSED if neither does. */
int daemon_connect(struct failure *failure);

/* A refusal is a failure. If the daemon leaves after its reply, this waits until it has. */
int daemon_ask(int connection, const struct dft_message *request, struct dft_message *reply,
               struct failure *failure);

/* Over a connection of its own, and with a deadline. */
int daemon_ask_status(json_t **status, struct failure *failure);

/* For a caller inside a job, whose end would kill a private daemon. Returns the connection. */
int daemon_ask_service(const struct dft_message *request, struct dft_message *reply, int timeout_ms,
                       struct failure *failure);

/* Asks the service, or else a private daemon that it starts. Returns the connection. */
int daemon_ask_any(const struct dft_message *request, struct dft_message *reply,
                   struct failure *failure);
