/* The site's recording of every job that root has left a note of; see lib/client/job_note.h. */
#pragma once

#include "request.h"

/* Takes up the jobs that are running, and from then on each new one, if the site asks for that. */
int site_start(int listener, struct failure *failure);

/* The request `job`: replies once the job of that `note` is recorded, or will not be. */
int site_answer(struct request *request);
