/*
 * A recording of a cgroup may bear the name of a batch job. The name is the client's word, and
 * grants nothing: it only lets the owner find the recording again.
 */
#pragma once

#include "request.h"

/* The target of a `start` that has a `job`: "job 12", or "job 12 step 0". */
int job_describe(const struct request *request, char **description);

/* What follows "job " in its target, or NULL. */
const char *job_of_session(const struct session *session);
bool job_has_session(const char *job, const struct session *session);

/* Adds `job` to the reply if the process is in a job's recording that the caller may see. */
void job_name_holder(const struct request *request, int proc);
