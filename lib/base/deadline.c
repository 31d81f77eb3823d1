#include "deadline.h"

#include <signal.h>
#include <sys/wait.h>
#include <utlist.h>

struct attempt {
    struct attempt *prev, *next;
    uid_t user;
    void (*work)(void *), (*discard)(void *);
    void *argument;
    pthread_cond_t finished;
    bool done, overdue;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct attempt *overdue;

/* Returns whether anyone was still waiting. */
static bool report_done(struct attempt *attempt)
{
    LOCKED(&mutex);

    attempt->done = true;
    pthread_cond_signal(&attempt->finished);
    if (attempt->overdue)
        DL_DELETE(overdue, attempt);
    return !attempt->overdue;
}

static void *run_attempt(void *argument)
{
    struct attempt *attempt = argument;

    attempt->work(attempt->argument);
    if (!report_done(attempt)) {
        if (attempt->discard)
            attempt->discard(attempt->argument);
        free(attempt);
    }
    return NULL;
}

bool finishes_within(uint64_t ns, uid_t user, void (*work)(void *), void (*discard)(void *),
                     void *argument)
{
    struct attempt *attempt = NEW(struct attempt);
    uint64_t end_ns = now_ns() + ns;

    *attempt =
        (struct attempt){.user = user, .work = work, .discard = discard, .argument = argument};
    condition_init(&attempt->finished);
    if (start_thread("dft-deadline", run_attempt, attempt))
        run_attempt(attempt);
    LOCKED(&mutex);

    for (uint64_t now; !attempt->done && (now = now_ns()) < end_ns;)
        wait_at_most(&attempt->finished, &mutex, end_ns - now);
    if (attempt->done) {
        free(attempt);
        return true;
    }
    attempt->overdue = true;
    DL_APPEND(overdue, attempt);
    return false;
}

unsigned overdue_work_of(uid_t user)
{
    LOCKED(&mutex);
    unsigned count = 0;

    for (struct attempt *attempt = overdue; attempt; attempt = attempt->next)
        count += attempt->user == user;
    return count;
}

static void reap(void *pid)
{
    TEMP_FAILURE_RETRY(waitpid(*(pid_t *)pid, NULL, 0));
    free(pid);
}

void kill_within(uint64_t ns, uid_t user, pid_t child)
{
    pid_t *pid = NEW(pid_t);

    kill(*pid = child, SIGKILL);
    finishes_within(ns, user, reap, NULL, pid);
}
