#include "wait_event.h"

#include "daemon/kernel/wait_calls.h"
#include "daemon/recording/member.h"
#include "stacks.h"
#include "wait_site.h"

#define ARGS_MAX 12

static size_t put_site(struct arg *args, const struct wait_facts *facts,
                       const struct site_words *words)
{
    const struct wait_site *site = facts->site;
    enum wait_role role = wait_role_of(site->nr);
    size_t count = 0;

    if (words->object[0])
        args[count++] = TEXT_ARG("object", words->object);
    if (words->peer[0])
        args[count++] = TEXT_ARG("peer", words->peer);
    if (site->nr == IN_FAULT && target_exists(facts->target))
        args[count++] = INTEGER_ARG("offset", site->target.offset);
    if (role == WAITS_ON_ADDRESS && site->argument)
        args[count++] = INTEGER_ARG("address", site->argument);
    if (role == WAITS_ON_CHILD && (int)site->argument > 0)
        args[count++] = INTEGER_ARG("child", (int)site->argument);
    if (facts->wait->flags & WAIT_UNINTERRUPTIBLE)
        args[count++] = INTEGER_ARG("uninterruptible", 1);
    if (facts->wait->flags & WAIT_STOPPED)
        args[count++] = INTEGER_ARG("stopped", 1);
    return count;
}

/* One that is cut at either end may have been of any length. */
static bool is_short(const struct member *member, const struct event *event)
{
    return !event->flags && event->end_ns - event->start_ns < member->recording->min_wait_ns;
}

static void deliver_sleep(struct member *member, struct thread_times *thread, struct event event,
                          const struct wait_facts *facts)
{
    const struct wait *wait = facts->wait;
    struct arg args[ARGS_MAX];
    struct site_words words;

    if (is_short(member, &event)) {
        thread_times_add_sleep(thread, member, facts->site->nr, &wait->waker,
                               event.end_ns - event.start_ns);
        return;
    }
    site_put_in_words(facts->site, facts->bytes, &words);
    if (words.call)
        args[event.arg_count++] = WORD_ARG("call", words.call);
    event.arg_count += put_site(args + event.arg_count, facts, &words);
    event.arg_count += put_waker(args + event.arg_count, &wait->waker, member);
    event.args = args;
    event.text_size = strlen(words.object) + strlen(words.peer);
    event.target = target_exists(facts->target) ? facts->target : NULL;
    if (facts->live)
        deliver_with_live_stack(member->process, 1 << member->place, &event, facts->live);
    else
        deliver_with_stack(member->process, 1 << member->place, &event, wait->stack_ns);
}

static void deliver_runnable(struct member *member, struct thread_times *thread, struct event event,
                             const struct wait_facts *facts)
{
    const char *call = wait_call_name(facts->site->nr);
    const struct arg arg = WORD_ARG("call", call);

    event.args = &arg;
    event.arg_count = call != NULL;
    if (is_short(member, &event))
        thread_times_add_runnable(thread, member, event.end_ns - event.start_ns);
    else
        deliver_with_stack(member->process, 1 << member->place, &event, facts->wait->stack_ns);
}

void wait_deliver(struct process *process, uint8_t audience, struct thread_times *thread,
                  const uint32_t tid[VIEWS], const struct wait_facts *facts)
{
    const struct wait *wait = facts->wait;
    bool has_sleep = wait->asleep_ns < wait->woken_ns;
    bool has_runnable = wait->woken_ns < wait->resumed_ns;
    struct event sleep = {
        .name = "sleep",
        .category = "WAIT",
        .layer = LAYER_WAITS,
        .traits = EVENT_IS_THREADS,
        .tid = {tid[0], tid[1]},
        .start_ns = wait->asleep_ns,
        .end_ns = wait->woken_ns,
    };
    struct event runnable = sleep;

    runnable.name = "runnable";
    runnable.start_ns = wait->woken_ns;
    runnable.end_ns = wait->resumed_ns;
    (has_sleep ? &sleep : &runnable)->flags |= wait->flags & WAIT_CLIPPED ? EVENT_CLIPPED : 0;
    (has_runnable ? &runnable : &sleep)->flags |= facts->is_unfinished ? EVENT_UNFINISHED : 0;
    foreach_place (place, audience & process->audience) {
        struct member *member = process->members[place];

        if (has_sleep && sleep.end_ns > member->entry->joined_ns)
            deliver_sleep(member, thread, sleep, facts);
        if (has_runnable && runnable.end_ns > member->entry->joined_ns)
            deliver_runnable(member, thread, runnable, facts);
    }
}
