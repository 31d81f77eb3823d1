/* The service's log of refusals. One user cannot fill the disk with it, or drown the others. */
#pragma once

#include "lib/base/failure.h"

#include <sys/types.h>

void refusals_log(uid_t uid, const struct dft_message *request, const struct failure *failure);
/* Logs how many have only been counted so far. */
void refusals_flush(void);
