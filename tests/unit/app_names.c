/* The APP in a trace's name. */
#include "check.h"
#include "daemon/capture/app_name.h"

/* `command` has spaces for its NULs. */
static struct app_name name_of(const char *executable, const char *comm, const char *command)
{
    AUTO_FREE char *arguments = copy_string(command);

    for (char *space = arguments; (space = strchr(space, ' '));)
        *space++ = '\0';
    return app_name_of(executable, comm, arguments, strlen(command));
}

int main(void)
{
    static const char *const cases[][4] = {
        {"cat", "cat", "/bin/cat a.py", "cat"},
        {"busybox", "ls", "ls -l", "ls"},
        {"bash", "bash", "-bash", "bash"},
        {"postgres", "postgres", "worker: idle", "postgres"},
        {"a_name_longer_than_comm", "a_name_longer_t", "./a_name_longer_than_comm",
         "a_name_longer_than_comm"},
        {"we ird*", "x", "", "we_ird_"},
        {"python3.11", "python", "python -u -X dev -Werror ../train.py -c x", "train.py"},
        {"python3.11", "pt_main_thread", "/venv/bin/python train.py", "train.py"},
        {"python3.11", "torchrun", "/venv/bin/python /venv/bin/torchrun x.py", "torchrun"},
        {"python3.13t", "python3", "python3 -m pkg.main", "pkg.main"},
        {"python3.11", "python3", "python3 -mhttp.server", "http.server"},
        {"python3.11", "python3", "python3 -uc print(1) arg", "python3"},
        {"python3.11", "python3", "python3 - arg", "python3"},
        {"pythonic", "pythonic", "pythonic arg", "pythonic"},
        {"bash", "job.sh", "/bin/bash -euo pipefail ./job.sh", "job.sh"},
        {"dash", "sh", "sh -ec ls", "sh"},
        {"", "", "", "unknown"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct app_name name = name_of(cases[i][0], cases[i][1], cases[i][2]);

        CHECK_TEXT(name.text, cases[i][3]);
    }
    struct app_name script = name_of("python3", "python3", "python3 train.py");
    struct app_name worker = name_of("python3", "python3", "python3 -c from_multiprocessing.spawn");

    app_name_note(1, 0, &script);
    app_name_note(2, 1, &worker);
    app_name_note(3, 2, NULL);
    struct app_name inherited = app_name_recall(3, "none"), unknown = app_name_recall(4, "none");

    CHECK_TEXT(inherited.text, "train.py");
    CHECK_TEXT(unknown.text, "none");
    return 0;
}
