/* The request `stacks`: what every thread of a job is doing now, and where in its code. */
#pragma once

#include "request.h"

int job_stacks_answer(struct request *request);
