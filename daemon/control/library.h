/* The requests that libdftracer makes about its own process. */
#pragma once

#include "request.h"

int library_hello(struct request *request);
int library_init(struct request *request);
int library_finalize(struct request *request);
