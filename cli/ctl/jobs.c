#include "jobs.h"

#include "lib/base/values.h"

#include <glob.h>

#define MOUNT "/sys/fs/cgroup"
#define STEP_MARK "/step_"

int job_add_id(struct dft_message *request, const char *text, struct failure *failure)
{
    uint64_t number;

    if (parse_count(text, &number) || !number || number > UINT32_MAX)
        return fail(failure, EINVAL,
                    "\"%s\" is not a job id; give the plain number, as `squeue -o %%A` shows it",
                    text);
    dft_message_addf(request, "job", "%lu", number);
    return 0;
}

/* The process's cgroup in a hierarchy where Slurm has put it in a step, or NULL. */
static char *cgroup_of(pid_t pid)
{
    AUTO_FREE char *file = pid ? format_string("/proc/%d/cgroup", pid) : NULL;
    AUTO_FCLOSE FILE *list = fopen(file ?: "/proc/self/cgroup", "re");
    AUTO_FREE char *line = NULL;
    char *found = NULL;
    size_t capacity = 0;

    while (list && getline(&line, &capacity, list) > 0) {
        char *rest = line;

        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":"), *path = strsep(&rest, "\n");

        /* In v1, the freezer is the one by which Slurm tracks processes. */
        if (!path || !strstr(path, STEP_MARK) || (found && !equals(controllers, "freezer")))
            continue;
        if (!*controllers && access(MOUNT "/unified", F_OK) == 0)
            controllers = "unified";
        free(found);
        found = format_string(MOUNT "%s%s%s", *controllers ? "/" : "", controllers, path);
    }
    return found;
}

char *job_cgroup_of(pid_t pid)
{
    char *folder = cgroup_of(pid);

    if (folder)
        *strstr(folder, STEP_MARK) = '\0';
    return folder;
}

int job_find_cgroup(const char *job, char **folder, bool *inside, struct failure *failure)
{
    static const char *const parents[] = {
        "*.slice/*slurmstepd.scope", "unified/*.slice/*slurmstepd.scope",
        "freezer/slurm*/uid_*",      "cpuset/slurm*/uid_*",
        "memory/slurm*/uid_*",
    };
    CLEANUP(globfree) glob_t found = {};
    AUTO_FREE char *own = job_cgroup_of(0), *name = format_string("/job_%s", job);

    *inside = own && ends_with(own, name);
    for (size_t i = 0; i < ARRAY_SIZE(parents) && !*inside && !found.gl_pathc; i++) {
        AUTO_FREE char *pattern = format_string(MOUNT "/%s/job_%s", parents[i], job);

        glob(pattern, GLOB_ONLYDIR, NULL, &found);
    }
    /*
     * From release 26.05, the name need not hold the job's id. And each part of a heterogeneous
     * job has a cgroup under its own id, while its tasks are told the first part's.
     */
    *inside |= own && equals(getenv("SLURM_JOB_ID"), job) &&
               (found.gl_pathc != 1 || !starts_with(strrchr(own, '/'), "/job_"));
    if (!*inside && found.gl_pathc != 1)
        return fail(failure, ENOENT,
                    "%s; run this on the job's nodes, after `srun --overlap --jobid %s`",
                    found.gl_pathc ? "several Slurm nodes on this host run that job"
                                   : "that job has no Slurm cgroup on this node",
                    job);
    *folder = copy_string(*inside ? own : found.gl_pathv[0]);
    return 0;
}

bool job_cgroup_lasts(const char *folder)
{
    AUTO_FREE char *keeper = format_string("%s" STEP_MARK "extern", folder);
    AUTO_FREE char *script = format_string("%s" STEP_MARK "batch", folder);

    return access(keeper, F_OK) == 0 || access(script, F_OK) == 0;
}

int job_find_own_step(char **folder, char **step, struct failure *failure)
{
    if (!(*folder = cgroup_of(0)))
        return fail(failure, ENOENT,
                    "Slurm has not put it in a cgroup; ask your administrator for "
                    "ProctrackType=proctrack/cgroup, or use `srun dftracer-ctl run`");
    char *name = strstr(*folder, STEP_MARK) + strlen(STEP_MARK), *end = strchrnul(name, '/');

    *step = must(strndup(name, end - name));
    /* In v2, slurmstepd is beside that. */
    end[starts_with(end, "/user") ? strlen("/user") : 0] = '\0';
    return 0;
}
