#include "watchdog.h"

#include "lib/base/proc.h"
#include "protocol.h"

#include <fcntl.h>
#include <signal.h>

#define LOOKS 4 /* within its patience */
#define SIGNAL_STACK_SIZE 65536

static int channel;
static uint64_t patience, suspect;
static clockid_t main_clock;

void watchdog_blame(uint64_t culprit)
{
    STORE(suspect, culprit);
}

static void give_up(bool has_hung)
{
    struct last_words words = {LOAD(suspect), has_hung};

    parcel_send(channel, PARCEL_LAST_WORDS, &PART(words), 1, NULL);
    _exit(EXIT_FAILURE);
}

static void on_crash(int signal __attribute__((unused)))
{
    give_up(false);
}

static bool main_thread_waits_for_cpu(void)
{
    char text[128];
    const char *end =
        proc_read(AT_FDCWD, "/proc/self/stat", text, sizeof(text)) > 0 ? strrchr(text, ')') : NULL;

    return end && starts_with(end, ") R");
}

static void *watch(void *unused)
{
    uint64_t pause_ns = patience / LOOKS, ran_ns = 0;

    for (int idle = 0; idle < LOOKS;) {
        uint64_t before_ns = ran_ns;

        nanosleep(&(struct timespec){pause_ns / NS_PER_SECOND, pause_ns % NS_PER_SECOND}, NULL);
        ran_ns = clock_ns(main_clock);
        idle = LOAD(suspect) && ran_ns == before_ns && !main_thread_waits_for_cpu() ? idle + 1 : 0;
    }
    give_up(true);
    return unused;
}

void watchdog_start(int socket, uint64_t patience_ns)
{
    static const int crashes[] = {SIGSEGV, SIGBUS, SIGFPE, SIGABRT};
    static char stack[SIGNAL_STACK_SIZE];
    sigset_t handled;

    channel = socket;
    patience = patience_ns;
    pthread_getcpuclockid(pthread_self(), &main_clock);
    start_thread("dft-watchdog", watch, NULL);
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof(stack)}, NULL);
    sigemptyset(&handled);
    for (size_t i = 0; i < ARRAY_SIZE(crashes); i++) {
        sigaction(crashes[i], &(struct sigaction){.sa_handler = on_crash, .sa_flags = SA_ONSTACK},
                  NULL);
        sigaddset(&handled, crashes[i]);
    }
    pthread_sigmask(SIG_UNBLOCK, &handled, NULL);
}
