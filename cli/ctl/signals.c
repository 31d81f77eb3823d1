#include "signals.h"

#include "lib/base/basics.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define WITNESS_NAME "signal-witness"
#define SIGHTINGS_MAX 1024
#define SIGHTING_LIFE_NS NS_PER_SECOND
#define WITNESS_WAIT_MS 50               /* a batch system signals a job's processes in turn */
#define LONG_WAIT_NS (2 * NS_PER_SECOND) /* sooner, it is an echo of what ended the command */

static pid_t witness_pid;
static uint64_t waiting_since_ns;
static int exit_status;

static sigset_t handled_signals(void)
{
    /* Job control must stop us too, or the shell would not notice. */
    static const int left_alone[] = {SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT, SIGWINCH, SIGURG, SIGPIPE};
    sigset_t signals;

    sigfillset(&signals);
    for (size_t i = 0; i < ARRAY_SIZE(left_alone); i++)
        sigdelset(&signals, left_alone[i]);
    return signals;
}

struct sighting {
    int number;
    pid_t sender;
    uint64_t time_ns;
};

static struct sighting sightings[SIGHTINGS_MAX];

static void note_signals(int signals)
{
    static unsigned count;
    struct signalfd_siginfo info;

    while (read(signals, &info, sizeof(info)) == sizeof(info))
        sightings[count++ % SIGHTINGS_MAX] =
            (struct sighting){info.ssi_signo, info.ssi_pid, now_ns()};
}

static bool take_sighting(const struct sighting *asked)
{
    for (struct sighting *seen = sightings; seen < sightings + SIGHTINGS_MAX; seen++) {
        if (seen->number == asked->number && seen->sender == asked->sender &&
            seen->time_ns + SIGHTING_LIFE_NS > asked->time_ns) {
            seen->number = 0;
            return true;
        }
    }
    return false;
}

/* So that a signal for dftracer-ctl by name or by command line reaches only `run`. */
static void take_another_name(char **arguments)
{
    char *end = program_invocation_name;

    for (; *arguments; arguments++)
        end = *arguments + strlen(*arguments) > end ? *arguments + strlen(*arguments) : end;
    size_t size = end - program_invocation_name;

    snprintf(memset(program_invocation_name, 0, size), size, WITNESS_NAME);
    prctl(PR_SET_NAME, WITNESS_NAME);
}

/* Answers each sighting with whether it has had that signal too. */
__attribute__((noreturn)) static void bear_witness(int socket, const sigset_t *handled)
{
    struct sighting asked;

    dup2(socket, STDIN_FILENO);
    close_from(STDOUT_FILENO);
    struct pollfd watched[] = {{signalfd(-1, handled, SFD_NONBLOCK), POLLIN, 0},
                               {STDIN_FILENO, POLLIN, 0}};

    for (;;) {
        poll(watched, 2, -1);
        note_signals(watched[0].fd);
        if (!watched[1].revents)
            continue;
        if (read(STDIN_FILENO, &asked, sizeof(asked)) != sizeof(asked))
            _exit(0);
        bool had = take_sighting(&asked);

        if (!had && poll(watched, 1, WITNESS_WAIT_MS) > 0) {
            note_signals(watched[0].fd);
            had = take_sighting(&asked);
        }
        send(STDIN_FILENO, &had, 1, MSG_NOSIGNAL);
    }
}

int signals_take_over(char **command)
{
    sigset_t signals = handled_signals();
    int ends[2];

    sigprocmask(SIG_BLOCK, &signals, NULL);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return -1;
    if ((witness_pid = fork()) == 0) {
        close(ends[0]);
        take_another_name(command);
        bear_witness(ends[1], &signals);
    }
    close(ends[1]);
    return ends[0];
}

static bool reached_the_group(int witness, const siginfo_t *info)
{
    struct sighting ours = {info->si_signo, info->si_pid, now_ns()};
    bool had = false;

    return send(witness, &ours, sizeof(ours), MSG_NOSIGNAL) > 0 &&
           TEMP_FAILURE_RETRY(read(witness, &had, 1)) == 1 && had;
}

int signals_forward_until_exit(pid_t command, int witness)
{
    sigset_t signals = handled_signals();
    siginfo_t info;
    int status = 0;

    while (waitpid(command, &status, WNOHANG) == 0) {
        if (sigwaitinfo(&signals, &info) < 0 || info.si_signo == SIGCHLD)
            continue;
        bool has_it = reached_the_group(witness, &info) && getpgid(command) == getpgrp();

        if (!has_it && info.si_pid != command)
            kill(command, info.si_signo);
    }
    close_fd(&witness);
    if (witness_pid > 0 && kill(witness_pid, SIGKILL) == 0)
        waitpid(witness_pid, NULL, 0);
    return status;
}

static void give_up_waiting(int number)
{
    static const char words[] = "dftracer-ctl: warning: not waiting for the daemon any longer; the "
                                "traces may be incomplete\n";

    (void)number;
    if (now_ns() - waiting_since_ns > LONG_WAIT_NS) {
        ssize_t ignored = write(STDERR_FILENO, words, sizeof(words) - 1);

        (void)ignored;
        _exit(exit_status);
    }
}

void signals_end_a_long_wait(int status)
{
    static const int numbers[] = {SIGINT, SIGTERM};
    struct sigaction action = {.sa_handler = give_up_waiting, .sa_flags = SA_RESTART};
    sigset_t signals;

    exit_status = status;
    waiting_since_ns = now_ns();
    sigemptyset(&signals);
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
        sigaction(numbers[i], &action, NULL);
        sigaddset(&signals, numbers[i]);
    }
    sigprocmask(SIG_UNBLOCK, &signals, NULL);
}
