#include "incidents.h"

#include <signal.h>
#include <sys/param.h>
#include <sys/wait.h>

#define PROGRESS_STEP_NS (10 * NS_PER_MS) /* spares the shards a shared write for each event */

static const struct place *place_of(const struct witness *witness)
{
    return &witness->process->places[witness->place];
}

static const struct view *view_of(const struct witness *witness)
{
    return &witness->process->views[place_of(witness)->view % VIEWS];
}

static void note_slow(const struct witness *witness, const struct event *event, const char *path)
{
    struct triggers *triggers = witness->recording->triggers;
    uint64_t start_ns = MAX(event->start_ns, place_of(witness)->joined_ns);
    uint64_t ns = event->sums ? event->sums->most_ns : event->end_ns - MIN(start_ns, event->end_ns);

    /* It counts from when it became slow, so a dump that had it in flight stands for its end. */
    if (ns >= triggers->rules.slow_ns)
        triggers_fire(triggers, TRIGGER_SLOW,
                      (event->sums ? now_ns() - ns : start_ns) + triggers->rules.slow_ns,
                      "%.40s%s%.300s took %.3f s in pid %u", event->name, path ? " on " : "",
                      path ?: "", (double)ns / NS_PER_SECOND, view_of(witness)->pid);
}

void incidents_note_event(const struct witness *witness, const struct event *event,
                          const char *path)
{
    struct triggers *triggers = witness->recording->triggers;

    if ((event->traits & (EVENT_IS_THREADS | EVENT_IS_INCIDENTAL)) ||
        (event->flags & EVENT_UNFINISHED))
        return;
    if (triggers->rules.slow_ns && !(event->traits & EVENT_IS_REGION))
        note_slow(witness, event, path);
    /* A job that polls for a file gets errors, and no further. */
    if (event->error)
        return;
    uint64_t end_ns = event->sums ? now_ns() : event->end_ns;

    if (end_ns > LOAD(triggers->progress_ns) + PROGRESS_STEP_NS)
        STORE(triggers->progress_ns, MIN(end_ns, now_ns()));
}

bool incidents_pass_over(const struct triggers *triggers, uint64_t ns, uint64_t end_ns)
{
    return (!triggers->rules.slow_ns || ns < triggers->rules.slow_ns) &&
           end_ns <= LOAD(triggers->progress_ns) + PROGRESS_STEP_NS;
}

/* Whether no other process of the recording has started it. */
static bool is_topmost(const struct witness *witness)
{
    const struct process_entry *own = witness->process, *other;

    if (own->parent && !place_of(witness)->was_running)
        return false;
    foreach_process_of (recording, other, witness->recording->serial) {
        int place = kernel_place_of(other, witness->recording->serial);

        if (place >= 0 &&
            other->views[other->places[place].view % VIEWS].pid == view_of(witness)->ppid)
            return false;
    }
    return true;
}

/* Jobs end their own workers and pipelines by these, so they tell only of the topmost process. */
static bool is_ordinary(int signal)
{
    return signal == SIGTERM || signal == SIGINT || signal == SIGPIPE;
}

void incidents_note_end(const struct witness *witness, const char *app)
{
    struct triggers *triggers = witness->recording->triggers;
    const struct process_entry *entry = witness->process;
    const struct dump_rules *rules = &triggers->rules;

    if (LOAD(entry->fate) != FATE_EXITED || !WIFSIGNALED(entry->exit_code) ||
        LOAD(entry->paused.at[witness->place]) || !LOAD(place_of(witness)->was_admitted))
        return;
    int signal = WTERMSIG(entry->exit_code);
    bool is_slurms = signal == SIGTERM || signal == SIGKILL;

    if (rules->signal && (entry->exit_code & KILLED_FOR_MEMORY)) {
        triggers_fire(triggers, TRIGGER_OOM, entry->end_ns,
                      "%s (pid %u) was killed for lack of memory", app, view_of(witness)->pid);
        return;
    }
    if (is_slurms && entry->end_ns < LOAD(triggers->kills_expected_ns))
        return;
    bool is_fatal = rules->signal && !is_ordinary(signal);

    /* The time limit may have been changed since the job began, or be unknown. */
    if (is_fatal || ((rules->signal || (rules->time_limit && is_slurms)) && is_topmost(witness)))
        triggers_fire(triggers, is_ordinary(signal) ? TRIGGER_TERMINATED : TRIGGER_SIGNAL,
                      entry->end_ns, "%s (pid %u) was killed by signal %d (%s)", app,
                      view_of(witness)->pid, signal, strsignal(signal));
}
