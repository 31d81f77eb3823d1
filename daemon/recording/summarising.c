#include "summarising.h"

#include "locating.h"

#include <sys/param.h>

/* A thread that began no earlier than this before it joined is taken to have begun then. */
#define NEWBORN_NS NS_PER_SECOND

#define ENDED_KEPT_NS NS_PER_SECOND /* its last record may come twice */
#define THREADS_SWEPT_FROM 256

/* What has been counted of a thread. */
struct counted_thread {
    uint64_t thread;
    UT_hash_handle hh;
    uint64_t start_ns, until_ns, running_ns, runnable_ns;
    bool has_ended;
};

struct contribution {
    struct usage unsettled;
    struct activity activity; /* not yet in the ledger */
    uint64_t settled_ns;
    struct counted_thread *threads;
    size_t swept_count;
    struct judged_file {
        uint64_t id;
        uint32_t version;
        bool is_taken;
        struct summary_rows rows;
    } files[FILE_CACHE_SIZE];
};

static struct contribution *contribution_of(struct member *member)
{
    if (!member->contribution) {
        member->contribution = NEW(struct contribution);
        member->contribution->unsettled.count = 1;
        member->contribution->settled_ns = member->entry->joined_ns;
    }
    return member->contribution;
}

static void count_call(struct member *member, const struct summary_call *call,
                       const struct location *location, struct summary_rows *rows)
{
    struct contribution *own = member->contribution;
    const struct call_counts *counts = &call->counted->counts;
    const struct event *event = call->event;

    summary_count(member->recording->summary, call, location, rows);
    own->unsettled.calls += counts->calls;
    own->unsettled.bytes += counts->bytes;
    own->unsettled.io_ns += counts->ns;
    own->unsettled.most_io_ns += counts->ns;
    event_count(&own->activity, event, &call->counted->sums);
    event_count(&member->activity, event, &call->counted->sums);
    if (event->flags & EVENT_UNFINISHED)
        INCREASE(member->recording->ledger.unfinished, 1);
}

__attribute__((noinline)) static void locate_and_count(struct member *member,
                                                       const struct summary_call *call)
{
    struct location location;
    struct naming naming;
    int taken = locate_event(member, call->event, &naming, &location);

    if (taken < 0)
        member_drop_events(member, call->counted->counts.calls, call->start_ns,
                           MAX(call->event->end_ns, call->start_ns));
    else if (taken)
        count_call(member, call, &location, &(struct summary_rows){});
}

__attribute__((noinline)) static bool judge_file(struct member *member, const struct file *file)
{
    const struct event event = {.target = &(struct target){.file = (struct file *)file}};
    struct location location;
    struct naming naming;

    return locate_event(member, &event, &naming, &location) > 0;
}

/* NULL if the summary leaves it out. */
static struct summary_rows *rows_of(struct member *member, const struct file *file)
{
    struct judged_file *judged = &contribution_of(member)->files[FILE_CACHE_SLOT(file->id)];

    if (judged->id != file->id || judged->version != file->version)
        *judged = (struct judged_file){file->id, file->version, judge_file(member, file), {}};
    if (!judged->is_taken)
        kernel_mute(member->recording->serial, file->id);
    return judged->is_taken ? &judged->rows : NULL;
}

bool summarise_takes_file(struct member *member, const struct file *file)
{
    return rows_of(member, file);
}

static void count_on_file(struct member *member, const struct summary_call *call,
                          const struct file *file)
{
    const struct file_name *name = file_name_in(file, member->recording->serial);
    const struct location location = location_of_name(name, file->fstype);
    struct summary_rows *rows = rows_of(member, file);

    if (rows && name->mount_length)
        count_call(member, call, &location, rows);
    else if (rows)
        locate_and_count(member, call);
}

void summarise_event(struct member *member, const struct event *event)
{
    const struct place *place = member->entry;
    struct counted_call counted;
    struct summary_call call = {
        .event = event,
        .counted = &counted,
        .start_ns = MAX(event->start_ns, place->joined_ns),
        .pid = member->view.pid,
        .tid = event->tid[place->view % VIEWS],
    };

    if (!counted_call_of(event, call.start_ns, &counted))
        return;
    call.program = member_app(member);
    contribution_of(member);
    if (is_on_one_file(event))
        count_on_file(member, &call, event->target->file);
    else
        locate_and_count(member, &call);
}

/* What is new in the record, which is all that it has unless the thread is known or old. */
static struct usage take_news(const struct member *member, const struct usage_record *record,
                              const struct counted_thread *known)
{
    uint64_t runnable_ns = MAX(record->runnable_ns, 0), joined_ns = member->entry->joined_ns;

    if (known && !known->has_ended && known->running_ns <= record->running_ns &&
        known->runnable_ns <= runnable_ns)
        return (struct usage){.life_ns = record->end_ns - MIN(known->until_ns, record->end_ns),
                              .running_ns = record->running_ns - known->running_ns,
                              .runnable_ns = runnable_ns - known->runnable_ns};
    struct usage news = {.count = 1};

    if (record->start_ns + NEWBORN_NS < joined_ns)
        return news;
    news.life_ns = record->end_ns - MIN(MAX(record->start_ns, joined_ns), record->end_ns);
    news.running_ns = MIN(record->running_ns, news.life_ns);
    news.runnable_ns = MIN(runnable_ns, news.life_ns - news.running_ns);
    return news;
}

static void forget_ended_threads(struct contribution *own, uint64_t time_ns)
{
    struct counted_thread *thread, *following;

    if (HASH_COUNT(own->threads) < 2 * own->swept_count + THREADS_SWEPT_FROM)
        return;
    HASH_ITER (hh, own->threads, thread, following) {
        if (thread->has_ended && thread->until_ns + ENDED_KEPT_NS < time_ns) {
            HASH_DEL(own->threads, thread);
            free(thread);
        }
    }
    own->swept_count = HASH_COUNT(own->threads);
}

void summarise_thread(struct member *member, const struct usage_record *record)
{
    struct contribution *own = contribution_of(member);
    char name[sizeof(record->name)] = "";
    struct counted_thread *known;

    TABLE_FIND(own->threads, record->thread, known);
    if (known && known->has_ended && known->start_ns == record->start_ns)
        return;
    struct usage news = take_news(member, record, known);

    memcpy(name, record->name, sizeof(name) - 1);
    summary_add_threads(member->recording->summary, member_app(member), name, &news,
                        record->runnable_ns >= 0);
    if (!known) {
        forget_ended_threads(own, record->end_ns);
        known = NEW(struct counted_thread);
        known->thread = record->thread;
        TABLE_ADD(own->threads, thread, known);
    }
    known->has_ended = record->is_last;
    known->start_ns = record->start_ns;
    known->until_ns = record->end_ns;
    known->running_ns = record->running_ns;
    known->runnable_ns = MAX(record->runnable_ns, 0);
}

void summarise_until_now(struct member *member)
{
    struct recording *recording = member->recording;

    if (!recording->summary)
        return;
    struct contribution *own = contribution_of(member);
    uint64_t time_ns = process_end_ns(member->process);

    member->contribution_size = sizeof(*own) + HASH_COUNT(own->threads) * sizeof(*own->threads);
    if (!LOAD(member->entry->was_admitted))
        return;
    time_ns = MAX(MIN(time_ns, LOAD(recording->stop_ns)), own->settled_ns);
    own->unsettled.life_ns = time_ns - own->settled_ns;
    summary_add_program(recording->summary, member_app(member), &own->unsettled);
    summary_name_job(recording->summary, member->job[JOB_ID]);
    ledger_add_activity(&recording->ledger, &own->activity);
    own->unsettled = (struct usage){.most_io_ns = own->unsettled.most_io_ns};
    own->activity = (struct activity){};
    own->settled_ns = time_ns;
}

void summarise_end(struct member *member)
{
    if (!member->recording->summary)
        return;
    summarise_until_now(member);
    TABLE_FREE(member->contribution->threads);
    free(member->contribution);
    member->contribution = NULL;
}
