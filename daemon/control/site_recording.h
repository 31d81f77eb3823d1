/* Starting the site's recording of one job, and having old summaries removed. */
#pragma once

#include "lib/client/job_note.h"
#include "session.h"

int site_recording_prepare(void);

/*
 * `target` is the job's open cgroup or process, which this may take over. Each `part` of a job,
 * from 1, has a file of its own.
 */
int site_record(const struct job_note *note, int notes, const char *name, unsigned part,
                int *target, struct session **session, struct failure *failure);
