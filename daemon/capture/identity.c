#include "identity.h"

#include "daemon/kernel/job_variables.h"
#include "lib/base/proc.h"

#include <limits.h>
#include <sys/param.h>

static void set_program(struct identity *identity, const char *executable, const char *comm,
                        const char *arguments, size_t size)
{
    identity->app = app_name_of(executable, comm, arguments, size);
    size = MIN(size, sizeof(identity->command) - 1);
    while (size && !arguments[size - 1])
        size--;
    for (size_t i = 0; i < size; i++)
        identity->command[i] = arguments[i] ?: ';';
    identity->command[size] = '\0';
}

void identity_from_record(struct identity *identity, const struct identity_record *record)
{
    const char *walked = (const char *)(record + 1), *name = walked + record->cwd.walked;
    AUTO_FREE char *executable = must(strndup(name, record->executable_size));

    set_program(identity, executable, strndupa(record->comm, sizeof(record->comm)),
                name + record->executable_size, record->arguments_size);
    memcpy(identity->job, record->job, sizeof(identity->job));
    for (int fact = 0; fact < JOB_FACTS; fact++)
        identity->job[fact][JOB_VALUE_MAX - 1] = '\0';
    path_from_components(&identity->cwd, walked, record->cwd.walked, record->cwd.truncated);
}

bool identity_from_proc(struct identity *identity, int proc)
{
    char arguments[TYPED_PATH_MAX], executable[PATH_MAX], comm[32];
    ssize_t size = proc_read(proc, "cmdline", arguments, sizeof(arguments));
    AUTO_FCLOSE FILE *environment = proc_fopen(proc, "environ");

    if (size <= 0)
        return false;
    proc_read_link(proc, "exe", executable, sizeof(executable));
    proc_read(proc, "comm", comm, sizeof(comm));
    comm[strcspn(comm, "\n")] = '\0';
    set_program(identity, basename(executable), comm, arguments, size);
    memset(identity->job, 0, sizeof(identity->job));
    job_variables_read(environment, identity->job);
    if (!proc_read_path(proc, "cwd", &identity->cwd))
        path_set(&identity->cwd, PATH_CUT);
    return true;
}
