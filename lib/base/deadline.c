#include "deadline.h"

#include <utlist.h>

struct errand {
    struct errand *prev, *next;
    uid_t user;
    void (*work)(void *), (*discard)(void *);
    void *argument;
    pthread_cond_t finished;
    bool done, overdue;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct errand *overdue;

/* Returns whether anyone was still waiting. */
static bool report_done(struct errand *errand)
{
    LOCKED(&mutex);

    errand->done = true;
    pthread_cond_signal(&errand->finished);
    if (errand->overdue)
        DL_DELETE(overdue, errand);
    return !errand->overdue;
}

static void *run_errand(void *argument)
{
    struct errand *errand = argument;

    errand->work(errand->argument);
    if (!report_done(errand)) {
        if (errand->discard)
            errand->discard(errand->argument);
        free(errand);
    }
    return NULL;
}

bool finishes_within(uint64_t ns, uid_t user, void (*work)(void *), void (*discard)(void *),
                     void *argument)
{
    struct errand *errand = NEW(struct errand);
    uint64_t end_ns = now_ns() + ns;

    *errand = (struct errand){.user = user, .work = work, .discard = discard, .argument = argument};
    condition_init(&errand->finished);
    if (start_thread("dft-errand", run_errand, errand))
        run_errand(errand);
    LOCKED(&mutex);

    for (uint64_t now; !errand->done && (now = now_ns()) < end_ns;)
        wait_at_most(&errand->finished, &mutex, end_ns - now);
    if (errand->done) {
        free(errand);
        return true;
    }
    errand->overdue = true;
    DL_APPEND(overdue, errand);
    return false;
}

unsigned overdue_work_of(uid_t user)
{
    LOCKED(&mutex);
    unsigned count = 0;

    for (struct errand *errand = overdue; errand; errand = errand->next)
        count += errand->user == user;
    return count;
}
