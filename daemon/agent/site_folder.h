/*
 * The site's folder of summaries: FOLDER/uid-UID/job-ID. If only root may write in it, all beneath
 * is root's, and an ACL lets each user read their own. A folder of mode 1777 is *shared*: each
 * user's part is then made and written as that user, which works where root is squashed.
 */
#pragma once

#include "lib/base/failure.h"

#include <sys/stat.h>

#define USER_FOLDER_PREFIX "uid-"
#define JOB_FOLDER_PREFIX "job-"
#define NOBODY 65534

/* Opens the folder, and makes it if need be. */
int site_folder_open(const char *path, bool *is_shared, struct failure *failure);

/*
 * Makes the folder of the job in the request (`site_folder`, `site_uid`, `site_gid`, `job`) the
 * working directory. In a shared folder the agent gives up root for good.
 */
int site_folder_enter(const struct dft_message *request, struct failure *failure);
