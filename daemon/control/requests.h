/* Answering the control protocol's requests; docs/protocol.md describes them. */
#pragma once

#include "request.h"

/* Returns 0, or a negative errno with the failure filled in. */
int request_handle(struct request *request);
