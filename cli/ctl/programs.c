#include "programs.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#define ENDING_NS (5 * NS_PER_SECOND)

void words_add(struct words *words, const char *word)
{
    words->items = must(reallocarray(words->items, words->count + 2, sizeof(*words->items)));
    words->items[words->count++] = word;
    words->items[words->count] = NULL;
}

void words_add_all(struct words *words, const char *const *more)
{
    while (*more)
        words_add(words, *more++);
}

void words_free(struct words *words)
{
    free(words->items);
}

static pid_t spawn(const char *const *command, const posix_spawn_file_actions_t *actions,
                   short flags, const char *const *environment)
{
    posix_spawnattr_t attributes;
    sigset_t signals;
    pid_t pid;

    signal(SIGCHLD, SIG_DFL); /* if ignored, its status would be lost */
    posix_spawnattr_init(&attributes);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigaddset(&signals, SIGPIPE);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes, flags | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    int error = posix_spawnp(&pid, command[0], actions, &attributes, (char *const *)command,
                             (char *const *)environment);

    posix_spawnattr_destroy(&attributes);
    return error ? -error : pid;
}

pid_t program_start(const char *const *command)
{
    return spawn(command, NULL, 0, (const char *const *)environ);
}

/* Slurm's commands take their options from these, and a job sets many for its own steps. */
static bool steers_slurm(const char *variable)
{
    return (starts_with(variable, "SLURM_") && !starts_with(variable, "SLURM_CONF") &&
            !starts_with(variable, "SLURM_CLUSTERS=") && !starts_with(variable, "SLURM_JWT=")) ||
           starts_with(variable, "SRUN_") || starts_with(variable, "SQUEUE_") ||
           starts_with(variable, "_SLURM_SPANK_") || starts_with(variable, "PMI");
}

pid_t program_start_for_slurm(const char *const *command, int *output)
{
    CLEANUP(posix_spawn_file_actions_destroy) posix_spawn_file_actions_t actions;
    AUTO_WORDS struct words environment = {};
    int ends[2];

    posix_spawn_file_actions_init(&actions);
    if (pipe2(ends, O_CLOEXEC))
        return -errno;
    AUTO_CLOSE int theirs = ends[1];

    *output = ends[0];
    for (char **variable = environ; *variable; variable++)
        if (!steers_slurm(*variable))
            words_add(&environment, *variable);
    posix_spawn_file_actions_adddup2(&actions, theirs, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    return spawn(command, &actions, POSIX_SPAWN_SETSID,
                 environment.items ?: (const char *[]){NULL});
}

int program_wait(pid_t pid)
{
    int status = 0;

    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

int program_end(pid_t pid)
{
    kill(pid, SIGTERM);
    for (uint64_t end_ns = now_ns() + ENDING_NS; !waitpid(pid, NULL, WNOHANG); usleep(10000))
        if (now_ns() > end_ns)
            kill(pid, SIGKILL);
    return -ETIMEDOUT;
}

static sigset_t interrupts(void)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGUSR1);
    return signals;
}

int catch_interrupts(void)
{
    sigset_t signals = interrupts();

    sigprocmask(SIG_BLOCK, &signals, NULL);
    return signalfd(-1, &signals, SFD_CLOEXEC);
}

void release_interrupts(void)
{
    sigset_t signals = interrupts();

    signal(SIGINT, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &signals, NULL);
}
