#include "flight.h"

#include "daemon/pfw/keeper.h"
#include "dumps.h"
#include "lookout.h"

#define TICK_NS (100 * NS_PER_MS)
#define LATE_NS \
    (KEEPER_SLACK_NS / 2) /* past the window, for a trigger that has waited out a pause */
#define DUMPS_LISTED 100
#define MIB (1024.0 * 1024)

static json_t *dump(struct session *session, struct dump_order order)
{
    struct flight *flight = session->flight;

    order.number = flight->count + 1;
    json_t *made = dump_make(session, &order, &flight->until_ns), *listed = json_deep_copy(made);
    LOCKED(&flight->mutex);

    json_object_del(listed, "traces");
    if (json_array_size(flight->dumps) == DUMPS_LISTED)
        json_array_remove(flight->dumps, 0);
    json_array_append_new(flight->dumps, listed);
    flight->count++;
    return made;
}

static void dump_for(struct session *session, const struct trigger *trigger, bool is_last)
{
    json_decref(dump(session, (struct dump_order){0, trigger_reason(trigger->kind), trigger->cause,
                                                  trigger->time_ns, is_last}));
}

static void skip(struct session *session, const struct trigger *trigger)
{
    triggers_cover(session->recording->triggers, trigger->time_ns);
    INCREASE(session->flight->skipped, 1);
}

/* A trigger that may not have a dump yet waits for as long as a dump would still hold it. */
static void serve_trigger(struct session *session)
{
    struct flight *flight = session->flight;
    struct trigger trigger = triggers_peek(session->recording->triggers);
    uint64_t time_ns = now_ns();

    if (!trigger.kind)
        return;
    if (trigger.kind != TRIGGER_TIME_LIMIT &&
        (time_ns < flight->resume_ns || flight->automatic_dumps >= flight->max_dumps)) {
        if (time_ns > trigger.time_ns + session->recording->keeper->keep_ns + LATE_NS)
            skip(session, &trigger);
        return;
    }
    /* With no process left it is about to close, and flight_finish makes the dump. */
    if (!LOAD(session_entry(session)->processes) && session->cgroup_fd < 0)
        return;
    flight->automatic_dumps++;
    dump_for(session, &trigger, false);
    flight->resume_ns = flight->until_ns + flight->pause_ns;
}

static bool tend(struct session *session)
{
    struct flight *flight = session->flight;
    LOCKED(&flight->work);

    if (flight->is_closing)
        return false;
    if (!LOAD(session->running))
        return true;
    keeper_expire(session->recording->keeper);
    lookout_look(&flight->lookout, session);
    serve_trigger(session);
    return true;
}

static void *run_flight(void *argument)
{
    AUTO_SESSION struct session *session = argument;

    while (tend(session))
        usleep(TICK_NS / 1000);
    return NULL;
}

int flight_start(struct session *session)
{
    int result =
        session->flight ? start_thread("dft-flight", run_flight, session_hold(session)) : 0;

    if (result)
        session_drop(&session);
    return result;
}

void flight_introduce(struct session *session, struct dft_message *reply)
{
    const struct keeper *keeper = session->recording->keeper;

    if (!keeper)
        return;
    dft_message_addf(reply, "keep_last", "%g", (double)keeper->keep_ns / NS_PER_SECOND);
    if (LOAD(keeper->limit) < keeper->asked_bytes)
        dft_message_addf(
            reply, "warning",
            "the service's memory limit leaves this recording %.1f MiB of the %.1f MiB of "
            "--keep-memory",
            LOAD(keeper->limit) / MIB, keeper->asked_bytes / MIB);
}

void flight_close(struct session *session)
{
    if (!session->flight)
        return;
    LOCKED(&session->flight->work);

    session->flight->is_closing = true;
}

void flight_finish(struct session *session)
{
    struct flight *flight = session->flight;

    if (!flight)
        return;
    LOCKED(&flight->work);
    struct trigger trigger = triggers_peek(session->recording->triggers);
    bool wants_end =
        session->recording->triggers->rules.end && !equals(session->stop_reason, "failed");

    if (trigger.kind && (wants_end || trigger.kind >= TRIGGER_TERMINATED ||
                         flight->automatic_dumps < flight->max_dumps))
        dump_for(session, &trigger, true);
    else if (wants_end)
        json_decref(dump(session, (struct dump_order){0, "end", "the recording ended", 0, true}));
    else if (trigger.kind)
        skip(session, &trigger);
    keeper_empty(session->recording->keeper);
}

void flight_describe(struct session *session, json_t *description)
{
    struct flight *flight = session->flight;
    const struct recording *recording = session->recording;

    if (!flight)
        return;
    const struct keeper *keeper = recording->keeper;
    uint64_t time_ns = now_ns(), since_ns;
    bool is_short = dump_find_start(recording, dump_wanted_start(recording, time_ns), &since_ns);
    LOCKED(&flight->mutex);
    json_t *json = json_pack("{sf sf sb so so}", "keep_last_seconds",
                             (double)keeper->keep_ns / NS_PER_SECOND, "held_seconds",
                             time_ns > since_ns ? (double)(time_ns - since_ns) / NS_PER_SECOND : 0,
                             "short_of_memory", is_short, "dump_on", json_name(flight->dump_on),
                             "dumps", json_deep_copy(flight->dumps));

    set_count(json, "held_bytes", LOAD(keeper->size));
    set_count(json, "memory_limit", LOAD(keeper->limit));
    set_count(json, "dump_count", flight->count);
    set_count(json, "skipped_triggers", LOAD(flight->skipped));
    if (recording->triggers->rules.time_limit)
        set_count(json, "time_limit", LOAD(flight->lookout.time_limit));
    json_object_set_new(description, "flight_recorder", json);
}

/* NULL if it is closing. */
static json_t *dump_on_request(struct session *session)
{
    LOCKED(&session->flight->work);

    if (session->flight->is_closing)
        return NULL;
    return dump(session, (struct dump_order){0, "request", "it was asked for", 0, false});
}

int flight_answer(struct session **sessions, struct dft_message *reply, struct failure *failure)
{
    bool has_flight = false;

    for (size_t i = 0; sessions[i]; i++) {
        json_auto_t *made = sessions[i]->flight ? dump_on_request(sessions[i]) : NULL;
        AUTO_FREE char *text = made ? json_dumps(made, JSON_COMPACT) : NULL;

        has_flight |= !!sessions[i]->flight;
        if (text)
            dft_message_add(reply, "dump", text);
    }
    if (dft_message_get(reply, "dump"))
        return 0;
    return fail(failure, ENOENT, "%s",
                has_flight ? "the recording has ended, and what it held is gone"
                : sessions[0]
                    ? "there is nothing to dump: only a recording with --keep-last holds events"
                    : "you have no recording to dump; see `dftracer-ctl status`");
}
