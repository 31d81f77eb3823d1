/* Errors on their way to a user, and the program's own words on stderr. */
#pragma once

#include "basics.h"
#include "lib/protocol/message.h"

#define EXIT_USAGE 2

/* One line: the cause, then the cure. */
struct failure {
    int error;
    char text[1024];
};

/* Returns -error. EINVAL is a usage error, EUSERS a limit, EBADMSG a protocol error. */
int fail(struct failure *failure, int error, const char *format, ...) PRINTF_LIKE(3);

void failure_to_reply(const struct failure *failure, struct dft_message *reply);
/* 0 if the reply is no refusal. */
int failure_from_reply(struct failure *failure, const struct dft_message *reply);

/* Prints the failure, and returns the status to exit with. */
int report_failure(const struct failure *failure);

/* One line on stderr after the program's name, with control characters made visible. */
void say(const char *format, ...) PRINTF_LIKE(1);
