#include "dumps.h"

#include "daemon/layers/excerpts.h"
#include "daemon/pfw/dump.h"
#include "daemon/shards/shares.h"
#include "survey.h"

#include <sys/param.h>

#define QUEUE_MAX (4 << 20)
#define NOTICE_NS (500 * NS_PER_MS) /* from an event until its trigger, at most */

uint64_t dump_wanted_start(const struct recording *recording, uint64_t time_ns)
{
    return MAX(recording->start_ns, time_ns - MIN(time_ns, recording->keeper->keep_ns));
}

bool dump_find_start(const struct recording *recording, uint64_t wanted_ns, uint64_t *since_ns)
{
    uint64_t whole_ns = LOAD(recording->keeper->whole_since_ns);

    /* The next whole unit, since some events of that one are gone. */
    *since_ns = whole_ns < wanted_ns ? wanted_ns : whole_ns + recording->style.unit_ns;
    return whole_ns >= wanted_ns;
}

static bool await_room(void *outbox)
{
    if (outbox_queued_bytes(outbox) > QUEUE_MAX)
        outbox_flush_ticking(outbox, OUTPUT_PATIENCE_NS, NULL, NULL);
    return outbox_queued_bytes(outbox) <= QUEUE_MAX;
}

/* The slow steps come first, so that the calls in flight are fresh. */
static struct excerpt *gather_live(struct session *session, struct dump *dump)
{
    uint32_t serial = session->recording->serial;
    struct gathering gathering = {.dump = dump->number, .since_ns = dump->since_ns};

    shares_await_events(serial);
    gathering.sleepers = survey_sleepers(session);
    dump->surveyed_ns = now_ns();
    gathering.calls = survey_pending(session);
    shares_visit_recording(serial, excerpts_gather, &gathering);
    pending_free(&gathering.calls);
    sleepers_free(&gathering.sleepers);
    return gathering.excerpts;
}

static struct excerpt *gather(struct session *session, const struct dump_order *order,
                              uint64_t last_until_ns, struct dump *dump)
{
    struct recording *recording = session->recording;
    struct keeper *keeper = recording->keeper;
    uint64_t asked_ns = order->is_last ? LOAD(recording->stop_ns) : now_ns();

    dump->since_ns = dump_wanted_start(recording, asked_ns);
    /* A trigger that has waited out a whole window must still be in it, if no dump has it yet. */
    if (order->trigger_ns && order->trigger_ns < dump->since_ns + NOTICE_NS)
        dump->since_ns = MAX(dump_wanted_start(recording, asked_ns - KEEPER_SLACK_NS + NOTICE_NS),
                             MIN(dump->since_ns, last_until_ns));
    dump->surveyed_ns = asked_ns;
    STORE(keeper->needed_ns, dump->since_ns);
    triggers_cover(recording->triggers, asked_ns);
    struct excerpt *excerpts = order->is_last ? NULL : gather_live(session, dump);
    struct excerpt *ended = keeper_excerpts_of_ended(keeper, dump->number, dump->since_ns);

    DL_CONCAT(excerpts, ended);
    STORE(keeper->needed_ns, 0);
    dump->is_short = dump_find_start(recording, dump->since_ns, &dump->since_ns);
    dump->until_ns = MAX(now_ns(), dump->since_ns);
    return excerpts;
}

/* NULL if all is on the disk. */
static json_t *await_files(struct recording *recording, const struct dump *dump, uint64_t failures)
{
    bool has_stalled = !outbox_flush_ticking(&recording->outbox, OUTPUT_PATIENCE_NS, NULL, NULL);

    if (has_stalled)
        return json_string("the output folder does not answer");
    if (outbox_lacks_room(&recording->outbox) || LOAD(recording->ledger.failed_writes) != failures)
        return ledger_last_problem(&recording->ledger);
    return dump->was_cut ? json_string("the output took no more for a while") : NULL;
}

json_t *dump_make(struct session *session, const struct dump_order *order, uint64_t *until_ns)
{
    struct recording *recording = session->recording;
    struct dump dump = {
        .style = &recording->style,
        .number = order->number,
        .reason = order->reason,
        .cause = order->cause,
        .recording_start_ns = recording->start_ns,
        .keep_ns = recording->keeper->keep_ns,
        .await_room = await_room,
        .argument = &recording->outbox,
    };
    struct excerpt *excerpts = gather(session, order, *until_ns, &dump), *excerpt, *following;
    uint64_t failures = LOAD(recording->ledger.failed_writes);

    *until_ns = dump.until_ns;
    ledger_begin_listing(&recording->ledger);
    DL_FOREACH_SAFE (excerpts, excerpt, following)
        dump_write(&dump, excerpt);
    json_t *problem = await_files(recording, &dump, failures);
    json_t *json = json_pack(
        "{sI sI ss so sf sf sb so so*}", "id", (json_int_t)session->id, "number",
        (json_int_t)dump.number, "reason", dump.reason, "cause", json_name(dump.cause), "seconds",
        (double)(dump.until_ns - dump.since_ns) / NS_PER_SECOND, "keep_last_seconds",
        (double)dump.keep_ns / NS_PER_SECOND, "short_of_memory", dump.is_short, "traces",
        ledger_end_listing(&recording->ledger), "problem", problem);

    set_count(json, "trace_count", dump.files);
    set_count(json, "events", dump.events);
    set_count(json, "lost_events", dump.lost);
    set_count(json, "unfinished_events", dump.unfinished);
    return json;
}
