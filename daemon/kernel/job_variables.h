/* The variables in which launchers and schedulers give a process its rank and its job. */
#pragma once

#include "bpf/specs.h"

#include <stdio.h>

void job_variables_fill(struct job_variable variables[JOB_VARIABLES]);
/* Finds in /proc/PID/environ what the kernel programs would. */
void job_variables_read(FILE *environment, char facts[JOB_FACTS][JOB_VALUE_MAX]);
