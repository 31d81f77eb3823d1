/*
 * The Slurm plugin behind `sbatch --dftracer` and the site's recording. It must be rebuilt for each
 * release of Slurm, and it runs inside root's slurmstepd, so it only starts `dftracer-ctl spank` or
 * `announce`, with a deadline. No callback on a node ever returns an error: that would fail the job
 * or drain the node.
 */
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <slurm/spank.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

SPANK_PLUGIN(dftracer, 1)

/* Slurm passes SLURM_* on to a job's steps even under --export=NONE. */
#define OPTIONS_VARIABLE "SLURM_DFTRACER"
#define FOLDER_VARIABLE "SLURM_DFTRACER_DIR"
#define SUMMARY_VARIABLE "SLURM_DFTRACER_SUMMARY"
#define EXTERN_STEP 0xfffffffc
#define ANNOUNCE_GRACE_MS 2000 /* for the helper itself, beyond the site's wait */
#define EXIT_USAGE 2
#define EXIT_CANNOT_RUN 127
#define PAUSE_MS 5
#define DEATH_PATIENCE_MS 1000
/* Slurm drains a node whose step outlasts UnkillableStepTimeout, which is 60 s unless set. */
#define TIMEOUT_MAX_SECONDS 30

/* One for a step on a node, shared by its slurmstepd and by its tasks until they exec. */
struct step {
    bool claimed, answered;
    /* A line for `spank finish`, then lines of NAME=VALUE. The job's user controls every byte. */
    char answer[4 * PATH_MAX];
};

static const char *ctl = DFTRACER_BINDIR "/dftracer-ctl";
static const char *service = "/run/dftracer/dftracerd.sock";
static int timeout_ms = TIMEOUT_MAX_SECONDS * 1000;
static char *options; /* NULL: not asked for */
static bool declines_summary;
static struct step *step;
static uint32_t tasks_ended;
static struct stat node_root;

static int64_t now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

struct helper {
    const char *arguments[8]; /* of dftracer-ctl */
    int timeout_ms;           /* 0 for the plugin's */
    char **environment;
    gid_t *groups; /* if not NULL, it gets these and `gid` */
    int group_count;
    gid_t gid;
    char output[sizeof(step->answer)];
};

__attribute__((noreturn)) static void become_helper(const struct helper *helper, int output)
{
    const char *arguments[2 + sizeof(helper->arguments) / sizeof(char *)] = {ctl};

    memcpy(arguments + 1, helper->arguments, sizeof(helper->arguments));
    dup2(output, STDOUT_FILENO);
    syscall(__NR_close_range, STDERR_FILENO + 1, ~0u, 0);
    if (!helper->groups ||
        (setgroups(helper->group_count, helper->groups) == 0 && setgid(helper->gid) == 0))
        execve(ctl, (char **)arguments, helper->environment);
    _exit(EXIT_CANNOT_RUN);
}

/* False if the deadline comes before the end of the output. */
static bool read_output(int fd, char *text, size_t size, int patience_ms)
{
    size_t length = 0;

    for (int64_t end = now_ms() + patience_ms, left; (left = end - now_ms()) > 0;) {
        if (poll(&(struct pollfd){fd, POLLIN, 0}, 1, left) <= 0)
            continue;
        ssize_t count = read(fd, text + length, size - 1 - length);

        if (count <= 0)
            return true;
        length += count;
    }
    return false;
}

/* Returns its exit status, or a negative errno. One that is stuck in the kernel is left behind. */
static int run_helper(struct helper *helper)
{
    int ends[2], status = 0;

    if (pipe2(ends, O_CLOEXEC))
        return -errno;
    pid_t pid = fork(), reaped = 0;
    int result = pid < 0 ? -errno : 0;

    if (pid == 0)
        become_helper(helper, ends[1]);
    close(ends[1]);
    if (!result && !read_output(ends[0], helper->output, sizeof(helper->output),
                                helper->timeout_ms ?: timeout_ms)) {
        kill(pid, SIGKILL);
        result = -ETIMEDOUT;
    }
    close(ends[0]);
    for (int64_t end = now_ms() + DEATH_PATIENCE_MS;
         pid > 0 && !(reaped = waitpid(pid, &status, WNOHANG)) && now_ms() < end;)
        poll(NULL, 0, 1);
    if (!result && reaped == pid && WIFSIGNALED(status))
        return -EINTR;
    return result ?: WEXITSTATUS(status) == EXIT_CANNOT_RUN ? -ENOEXEC : WEXITSTATUS(status);
}

/* Pyxis does that to a task in its own slurm_spank_task_init. */
static bool was_put_in_container(void)
{
    struct stat root;

    return stat("/", &root) == 0 &&
           (root.st_dev != node_root.st_dev || root.st_ino != node_root.st_ino);
}

/* On the job's stderr. The helper explains its own failures, as far as it can see their cause. */
static void warn(int result, const char *consequence)
{
    char host[HOST_NAME_MAX + 1] = "";

    gethostname(host, sizeof(host) - 1);
    if (result == -ETIMEDOUT)
        dprintf(STDERR_FILENO, "dftracer: warning: %s on %s: no answer from dftracerd in %d s\n",
                consequence, host, timeout_ms / 1000);
    else if (result && was_put_in_container())
        dprintf(STDERR_FILENO,
                "dftracer: warning: %s on %s: another plugin, such as pyxis, has put it in a "
                "container first; ask your administrator to list spank_dftracer.so before that "
                "plugin in plugstack.conf\n",
                consequence, host);
    else if (result < 0)
        dprintf(STDERR_FILENO, "dftracer: warning: %s on %s: cannot run %s\n", consequence, host,
                ctl);
}

/* Where the option is typed, a mistake is refused before the job waits in the queue. */
static int take_option(int value, const char *typed, int remote)
{
    char folder[PATH_MAX];
    const char *inherited = getenv(OPTIONS_VARIABLE);

    (void)value;
    typed = typed && strcmp(typed, "(null)") != 0 ? typed : ""; /* as Slurm passes on no value */
    free(options);
    options = strdup(typed);
    /* A step keeps its job's folder; a new job has its own. */
    if (remote || (spank_context() == S_CTX_LOCAL && inherited && strcmp(inherited, typed) == 0))
        return 0;
    if (strcasecmp(typed, "off") != 0 &&
        run_helper(&(struct helper){.arguments = {"spank", "check", typed},
                                    .environment = environ}) == EXIT_USAGE)
        return -1;
    setenv(OPTIONS_VARIABLE, typed, 1);
    setenv(FOLDER_VARIABLE, getcwd(folder, sizeof(folder)) ?: ".", 1);
    return 0;
}

static int take_summary_option(int value, const char *typed, int remote)
{
    (void)value;
    declines_summary = strcasecmp(typed, "off") == 0;
    if (remote)
        return 0;
    if (!declines_summary && strcasecmp(typed, "on") != 0) {
        slurm_error("--dftracer-summary takes on or off, not \"%.40s\"", typed);
        return -1;
    }
    setenv(SUMMARY_VARIABLE, typed, 1);
    return 0;
}

int slurm_spank_init(spank_t spank, int count, char **arguments)
{
    static struct spank_option option = {
        .name = "dftracer",
        .arginfo = "OPTIONS",
        .usage = "Record the file I/O of every task, with the options of `dftracer-ctl run`, "
                 "as in --dftracer='-o out/t -d data'. --dftracer=off exempts a step.",
        .has_arg = 2,
        .cb = take_option,
    };
    static struct spank_option summary_option = {
        .name = "dftracer-summary",
        .arginfo = "on|off",
        .usage = "With off, ask that the site keep no summary of this job's file I/O.",
        .has_arg = 1,
        .cb = take_summary_option,
    };

    for (int i = 0; i < count; i++) {
        char *rest = arguments[i];
        long seconds = strncmp(rest, "timeout=", 8) == 0 ? strtol(rest + 8, &rest, 10) : 0;

        if (strncmp(arguments[i], "ctl=/", 5) == 0)
            ctl = arguments[i] + 4;
        else if (strncmp(arguments[i], "socket=/", 8) == 0)
            service = arguments[i] + 7;
        else if (seconds > 0 && seconds <= TIMEOUT_MAX_SECONDS && !*rest)
            timeout_ms = seconds * 1000;
        else
            slurm_error(
                "dftracer: ignoring \"%s\" in plugstack.conf; it takes ctl=/PATH, socket=/PATH and "
                "timeout=SECONDS, from 1 to %d",
                arguments[i], TIMEOUT_MAX_SECONDS);
    }
    spank_option_register(spank, &option);
    spank_option_register(spank, &summary_option);
    return 0;
}

static const char *job_variable(spank_t spank, const char *name)
{
    char **environment = NULL;
    size_t length = strlen(name);

    spank_get_item(spank, S_JOB_ENV, &environment);
    for (; environment && *environment; environment++)
        if (strncmp(*environment, name, length) == 0 && (*environment)[length] == '=')
            return *environment + length + 1;
    return NULL;
}

int slurm_spank_init_post_opt(spank_t spank, int count, char **arguments)
{
    (void)count, (void)arguments;
    if (!spank_remote(spank))
        return 0;
    const char *inherited = job_variable(spank, OPTIONS_VARIABLE);

    /* It beats the option, which Slurm may hand down from further out. */
    if (inherited) {
        free(options);
        options = strdup(inherited);
    }
    if (!options || strcasecmp(options, "off") == 0)
        return 0;
    void *shared =
        mmap(NULL, sizeof(*step), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    stat("/", &node_root);
    step = shared == MAP_FAILED ? NULL : shared;
    return 0;
}

/* How long the site lets a job wait for its recording, or -1 if it records no jobs. */
static int site_wait_ms(void)
{
    char path[PATH_MAX], text[16] = "";

    snprintf(path, sizeof(path), "%s.jobs/.wait_ms", service);
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);

    if (fd < 0)
        return -1;
    long ms = read(fd, text, sizeof(text) - 1) > 0 ? strtol(text, NULL, 10) : 0;

    close(fd);
    return ms < 0 ? 0 : ms > timeout_ms ? timeout_ms : (int)ms;
}

/*
 * As root, once the step's first task is in the job's cgroup and before any task runs. The extern
 * step is passed over, since it has neither the job's partition nor its options.
 */
int slurm_spank_task_post_fork(spank_t spank, int count, char **arguments)
{
    char job[32], user[32], group[32], task[32], partition[128], socket[PATH_MAX];
    uint32_t job_id, step_id;
    int index, wait_ms;
    uid_t uid;
    gid_t gid;
    pid_t pid;

    (void)count, (void)arguments;
    if (spank_get_item(spank, S_JOB_STEPID, &step_id) || step_id == EXTERN_STEP ||
        spank_get_item(spank, S_TASK_ID, &index) || index != 0 || (wait_ms = site_wait_ms()) < 0 ||
        spank_get_item(spank, S_JOB_ID, &job_id) || spank_get_item(spank, S_JOB_UID, &uid) ||
        spank_get_item(spank, S_JOB_GID, &gid) || spank_get_item(spank, S_TASK_PID, &pid))
        return 0;
    const char *wish = job_variable(spank, SUMMARY_VARIABLE);
    bool declines = wish ? strcasecmp(wish, "off") == 0 : declines_summary;

    snprintf(job, sizeof(job), "job=%u", job_id);
    snprintf(user, sizeof(user), "uid=%u", uid);
    snprintf(group, sizeof(group), "gid=%u", gid);
    snprintf(task, sizeof(task), "task=%d", pid);
    snprintf(partition, sizeof(partition), "partition=%s",
             job_variable(spank, "SLURM_JOB_PARTITION") ?: "");
    snprintf(socket, sizeof(socket), "DFTRACER_SOCKET=%s", service);
    run_helper(&(struct helper){.arguments = {"announce", job, user, group, task, partition,
                                              declines ? "opt_out=1" : "opt_out=0"},
                                .timeout_ms = wait_ms + ANNOUNCE_GRACE_MS,
                                .environment = (char *[]){socket, NULL}});
    return 0;
}

/* With the job's environment, but with nothing preloaded that might ask to be traced. */
static int start_recording(spank_t spank)
{
    char **all = NULL;
    size_t count = 0, kept = 0;

    spank_get_item(spank, S_JOB_ENV, &all);
    while (all && all[count])
        count++;
    struct helper helper = {
        .arguments = {"spank", "start", options, job_variable(spank, FOLDER_VARIABLE)},
        .environment = calloc(count + 1, sizeof(char *))};

    for (size_t i = 0; helper.environment && i < count; i++)
        if (strncmp(all[i], "LD_PRELOAD=", 11) != 0)
            helper.environment[kept++] = all[i];
    int result = run_helper(&helper);

    if (result == 0)
        memcpy(step->answer, helper.output, sizeof(step->answer));
    free(helper.environment);
    return result;
}

/* A step inherits its batch script's variables, which may have the entry already. */
static void add_to_list(spank_t spank, const char *name, const char *entry)
{
    const char *others = job_variable(spank, name) ?: "";
    bool last = strcmp(name, "LD_PRELOAD") == 0;
    char *list;

    if (strstr(others, entry) || asprintf(&list, "%s%s%s", last ? others : entry,
                                          *others ? ":" : "", last ? entry : others) < 0)
        return;
    spank_setenv(spank, name, list, 1);
    free(list);
}

/*
 * As the user, just before exec. The first task has the step's cgroup watched, and the others wait
 * for that. The kernel then takes in each as it execs; until then they hold slurmstepd's secrets,
 * and no user may trace them.
 */
int slurm_spank_task_init(spank_t spank, int count, char **arguments)
{
    char answer[sizeof(step->answer)], *rest = answer;

    (void)count, (void)arguments;
    if (!step)
        return 0;
    if (!__atomic_exchange_n(&step->claimed, true, __ATOMIC_ACQ_REL)) {
        warn(start_recording(spank), "this step is not traced");
        __atomic_store_n(&step->answered, true, __ATOMIC_RELEASE);
    }
    for (int64_t end = now_ms() + timeout_ms + 2LL * DEATH_PATIENCE_MS;
         !__atomic_load_n(&step->answered, __ATOMIC_ACQUIRE) && now_ms() < end;)
        poll(NULL, 0, PAUSE_MS);
    snprintf(answer, sizeof(answer), "%.*s", (int)sizeof(answer) - 1, step->answer);
    if (*strsep(&rest, "\n"))
        spank_setenv(spank, "DFTRACER_RUN", "1", 1);
    for (char *line; (line = strsep(&rest, "\n"));) {
        const char *name = strsep(&line, "=");

        if (line)
            add_to_list(spank, name, line);
    }
    return 0;
}

/*
 * As root. srun hears of the last task's end only after this, and so returns to complete files. The
 * helper gives up root itself: if we did that here, the user could take it over, outside the job's
 * limits.
 */
int slurm_spank_task_exit(spank_t spank, int count, char **arguments)
{
    char ticket[64], user[16], socket[PATH_MAX];
    struct helper helper = {.arguments = {"spank", "finish", user, ticket},
                            .environment = (char *[]){socket, NULL}};
    uint32_t tasks;
    uid_t uid;

    (void)count, (void)arguments;
    if (!step || spank_get_item(spank, S_JOB_LOCAL_TASK_COUNT, &tasks) || ++tasks_ended != tasks ||
        !step->answer[0] || spank_get_item(spank, S_JOB_UID, &uid) ||
        spank_get_item(spank, S_JOB_GID, &helper.gid) ||
        spank_get_item(spank, S_JOB_SUPPLEMENTARY_GIDS, &helper.groups, &helper.group_count))
        return 0;
    helper.groups = helper.groups ?: &helper.gid;
    snprintf(ticket, sizeof(ticket), "%.*s", (int)sizeof(ticket) - 1, step->answer);
    ticket[strcspn(ticket, "\n")] = '\0';
    snprintf(user, sizeof(user), "%u", uid);
    snprintf(socket, sizeof(socket), "DFTRACER_SOCKET=%s",
             job_variable(spank, "DFTRACER_SOCKET") ?: "");
    warn(run_helper(&helper), "this step's traces may not be complete yet");
    return 0;
}
