/* Where Slurm keeps a job's cgroups, v1 or v2. */
#pragma once

#include "lib/base/failure.h"

/* Adds the field `job`, if the text is a job's id. */
int job_add_id(struct dft_message *request, const char *text, struct failure *failure);

/* Finds the folder of the job's cgroup on this node, and says whether this process is in it. */
int job_find_cgroup(const char *job, char **folder, bool *inside, struct failure *failure);

/* Whether the cgroup will outlast the steps that now run in it. */
bool job_cgroup_lasts(const char *folder);

/* The folder that holds the tasks of this process's step, and the step's name, such as 0 or batch.
 */
int job_find_own_step(char **folder, char **step, struct failure *failure);

/* The folder of the job's cgroup that has this process, or with 0 the caller; or NULL. */
char *job_cgroup_of(pid_t pid);
