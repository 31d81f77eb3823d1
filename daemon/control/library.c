#include "library.h"

#include "daemon/kernel/programs.h"
#include "daemon/layers/held_rings.h"
#include "daemon/layers/table.h"
#include "daemon/shards/dispatch.h"
#include "daemon/shards/shares.h"
#include "enrol.h"
#include "greeters.h"
#include "lib/options/settings.h"
#include "resolve.h"

/* Somebody else's output that hangs must not hold up the job. */
#define OTHERS_PATIENCE_NS NS_PER_SECOND

/* The calling process within a recording, which cannot close meanwhile. */
struct stay {
    struct session *session;
    uint32_t serial;
};

static void leave(struct stay *stay)
{
    if (stay->session)
        session_unpin(stay->session);
    session_drop(&stay->session);
}

/* Whether it has traces, and the caller's user made it. A program neither redirects nor widens any
 * other. */
static bool is_own(const struct request *request, const struct session *session)
{
    return !session->recording->summary && session->uid == request->caller->user.uid &&
           caller_may_see(request->caller, session->uid, session->privileged);
}

/* In the newest of its user's recordings. */
static bool find_own_stay(const struct request *request, struct stay *stay)
{
    AUTO_SESSIONS struct session **sessions =
        sessions_of_process(request->caller->proc, &stay->serial);
    size_t count = 0;

    while (sessions[count])
        count++;
    for (size_t i = count; i-- && !stay->session;)
        if (is_own(request, sessions[i]) && session_pin(sessions[i]))
            stay->session = session_hold(sessions[i]);
    return stay->session;
}

static const char *field(const struct request *request, const char *key)
{
    const char *value = dft_message_get(request->fields, key);

    return value && *value ? value : NULL;
}

static bool is_set(const struct request *request, const char *key)
{
    return equals(field(request, key), "1");
}

static uint16_t layers_of(const struct stay *stay)
{
    const struct process_entry *entry = kernel_process(stay->serial);

    return kernel_layers_at(entry, kernel_place_of(entry, stay->session->recording->serial));
}

static void set_layers(const struct stay *stay, uint16_t layers)
{
    kernel_admit(stay->serial, stay->session->recording->serial, layers);
}

static bool visit(const struct stay *stay, member_visitor *visitor, void *argument)
{
    return shares_visit_member(stay->serial, stay->session->recording->serial, visitor, argument);
}

/*
 * Sets the probes that each of the caller's recordings needs. No recording may be pinned: the
 * library's file system may hang. With `everywhere`, also in copies of the library that greeted us
 * before regions were on.
 */
static void answer(struct request *request, bool everywhere)
{
    uint64_t address = strtoull(field(request, "probe") ?: "0", NULL, 16);
    const struct caller *caller = request->caller;
    struct stay stay;
    AUTO_SESSIONS struct session **sessions = sessions_of_process(caller->proc, &stay.serial);
    bool has_regions = false, has_probe = !address, has_started = false;
    struct failure failure, ignored;

    if (programs_absence() && sessions[0]) {
        const char *descriptor = field(request, "ring_fd");

        held_rings_take(caller->proc, stay.serial, strtol(descriptor ?: "-1", NULL, 10));
        if (!descriptor)
            greeters_identify(caller);
        dft_message_add(request->reply, "no_kernel", "1");
        fail(&failure, EPERM, "regions are not recorded: this libdftracer needs the service");
    }
    for (size_t i = 0; (stay.session = sessions[i]); i++) {
        struct probe_set *probes = &stay.session->probes;

        has_started |= LOAD(stay.session->starter) == stay.serial;
        if (!(layers_of(&stay) & layers_of_regions()))
            continue;
        has_regions = true;
        if (programs_absence())
            continue;
        has_probe |= address && !probe_set_attach(probes, caller->proc, stay.serial, address,
                                                  &caller->user, &failure);
        if (everywhere)
            probe_set_attach(probes, caller->proc, stay.serial, OTHER_ADDRESSES, &caller->user,
                             &ignored);
    }
    /* With no uprobe the library sets its own semaphore. The warning is for older ones. */
    if (has_regions && !has_probe) {
        dft_message_add(request->reply, "warning", failure.text);
        dft_message_add(request->reply, "arm", "1");
    }
    bool has_ring = has_regions && held_rings_include(stay.serial, address);

    if (has_ring)
        dft_message_add(request->reply, "ring", "1");
    if (sessions[0] && !has_regions)
        dft_message_add(request->reply, "no_regions", "1");
    /* A region is timed by its process's clock, which only a ring's reader makes up for. */
    if (has_regions && !has_ring && !programs_absence() && proc_clock_shift(caller->proc))
        dft_message_add(request->reply, "warning",
                        "regions and I/O will not line up: this program's time namespace "
                        "shifts CLOCK_MONOTONIC");
    dft_message_add(request->reply, "recorded", sessions[0] ? "1" : "0");
    if (has_started)
        dft_message_add(request->reply, "started", "1");
}

int library_hello(struct request *request)
{
    if (programs_absence())
        greeters_follow_ancestor(request->caller);
    answer(request, false);
    return 0;
}

/* As one, since the library prints one line; and last, since with `arm` it skips the first. */
static void warn_of_settings(struct request *request, const struct resolved *resolved,
                             const struct failure *absence)
{
    char line[sizeof(request->failure->text)] = "";

    if (absence)
        snprintf(line, sizeof(line),
                 "only regions are recorded; the dftracerd service would add file I/O, and "
                 "`dftracer-ctl why` for waits and stacks%s%.300s",
                 geteuid() ? "" : ". Here, ", geteuid() ? "" : absence->text);
    dft_message_foreach (warning, &resolved->settings, "warning") {
        size_t length = strlen(line);

        snprintf(line + length, sizeof(line) - length, "%s%s", length ? ". " : "", warning);
    }
    if (*line)
        dft_message_add(request->reply, "warning", line);
}

static int open_output(struct request *request, struct session *session, struct resolved *resolved,
                       struct output **output)
{
    int result = output_open(&session->recording->outbox, &resolved->agent,
                             equals(dft_message_get(&resolved->settings, "compress"), "1"), output);

    return result ? fail(request->failure, EUSERS, "the daemon cannot start a thread: %s",
                         strerror(-result))
                  : 0;
}

/* The settings of a recording that a program begins. A log that is a file is its alone. */
static int resolve_for_recording(struct request *request, bool if_enabled,
                                 struct resolved *resolved)
{
    AUTO_MESSAGE struct dft_message extra = {};
    const char *log = field(request, "log");

    dft_message_add(&extra, "forgiving", "1");
    if (if_enabled)
        dft_message_add(&extra, "if_enabled", "1");
    if (log)
        dft_message_add(&extra, names_trace_file(log) ? "fallback_log" : "log", log);
    return resolve_settings(request, &extra, resolved);
}

static void widen_filter(struct recording *recording, const struct dft_message *settings,
                         bool first)
{
    {
        LOCKED(&recording->mutex);

        filter_add(&recording->filter, settings, first);
    }
    /* Once no shard judges by the old filter. Files that are still outside are muted again. */
    shares_catch_up(recording->serial);
    kernel_unmute_all(recording->serial);
}

/* A linked program is recorded from load, but the settings that count are those at its INIT. */
static int reconfigure(struct request *request, struct session *session, struct resolved *resolved,
                       bool *disabled)
{
    struct output *output;
    int result = resolve_for_recording(request, true, resolved);

    *disabled = !result && dft_message_get(&resolved->settings, "idle");
    if (result || *disabled || (result = open_output(request, session, resolved, &output)))
        return result;
    if (!equals(dft_message_get(&resolved->settings, "io"), "1"))
        STORE(session->io, false);
    recording_set_output(session->recording, output);
    widen_filter(session->recording, &resolved->settings, true);
    return 0;
}

struct redirection {
    struct output *output;
    char *log;
    bool exact, regions_only;
};

static void redirect(struct member *member, void *argument)
{
    struct redirection *to = argument;

    member_redirect(member, to->output, to->log, to->exact, to->regions_only);
}

static int apply_arguments(struct request *request, struct stay *stay, const char *log,
                           bool regions_only)
{
    CLEANUP(resolved_free) struct resolved resolved = NOT_RESOLVED;
    AUTO_MESSAGE struct dft_message extra = {};
    const struct dft_message *settings = &resolved.settings;
    struct redirection to = {.regions_only = regions_only};

    dft_message_add(&extra, "forgiving", "1");
    dft_message_add(&extra, log ? "log" : "no_output", log ?: "1");
    if (stay->session->spool)
        dft_message_add(&extra, "recording_spool", stay->session->spool);
    int result = resolve_settings(request, &extra, &resolved);

    if (!result && field(request, "data_dirs"))
        widen_filter(stay->session->recording, settings, false);
    if (result || !log || (result = open_output(request, stay->session, &resolved, &to.output)))
        return result;
    AUTO_FREE char *path = format_string("%s/%s", dft_message_get(settings, "folder") ?: "", log);

    to.log = path;
    to.exact = dft_message_get(settings, "exact");
    if (!visit(stay, redirect, &to))
        output_drop(to.output);
    return 0;
}

static uint16_t wanted_layers(const struct request *request, const struct session *session)
{
    return session_layers(session, is_set(request, "io"), is_set(request, "regions"));
}

/* A file that has begun under the right name goes on, since a process has one. */
static void follow_main_output(struct member *member, void *is_same_prefix)
{
    if (!*(bool *)is_same_prefix || !member->trace || !member->trace->file)
        member_redirect(member, recording_hold_output(member->recording), "", false, false);
}

static int join(struct request *request, struct stay *stay)
{
    CLEANUP(resolved_free) struct resolved resolved = NOT_RESOLVED;
    struct session *session = stay->session;
    uint16_t before = layers_of(stay);
    const char *log = field(request, "log");
    int result = 0;

    if (LOAD(session->starter) == stay->serial && !is_set(request, "implicit") &&
        !__atomic_exchange_n(&session->starter_has_called_init, true, __ATOMIC_ACQ_REL) &&
        !(before & LAYER_BIT(POSIX))) {
        bool disabled;

        result = reconfigure(request, session, &resolved, &disabled);
        if (disabled) {
            STORE(session->starter_has_called_init, false); /* a later INIT is judged afresh */
            set_layers(stay, 0);
            shares_catch_up(session->recording->serial); /* which lets go of its region rings */
            leave(stay);
            answer(request, false);
            return 0;
        }
        if (!result && !(log && names_trace_file(log))) {
            AUTO_FREE char *prefix = settings_prefix(&resolved.settings);

            visit(stay, follow_main_output, &(bool){equals(prefix, session->output)});
            log = NULL;
        }
    }
    if (!result && (log || field(request, "data_dirs")))
        result = apply_arguments(request, stay, log, before & LAYER_BIT(POSIX));
    if (result)
        return result;
    uint16_t layers = before | wanted_layers(request, session);

    if (layers != before)
        set_layers(stay, layers);
    leave(stay);
    answer(request, (layers ^ before) & layers_of_regions());
    warn_of_settings(request, &resolved, NULL);
    return 0;
}

static int begin_recording(struct request *request)
{
    CLEANUP(resolved_free) struct resolved resolved = NOT_RESOLVED;
    CLEANUP(leave) struct stay stay = {};
    AUTO_SESSION struct session *session = NULL;
    const struct caller *caller = request->caller;
    AUTO_FREE char *target = format_string("pid %d", caller->status.ids[caller->status.depth]);
    const char *log = field(request, "log");
    int result = resolve_for_recording(request, true, &resolved);

    if (!result && dft_message_get(&resolved.settings, "idle")) {
        answer(request, false);
        return 0;
    }
    result = result
                 ?: session_create(caller, target, caller->user.uid, &resolved.agent,
                                   &resolved.settings, &session, request->failure);
    if (result)
        return result;
    int serial = enrol_process(session, caller, caller->proc, 0, request->failure);
    uint16_t layers = wanted_layers(request, session);

    session_pin(session); /* it cannot be closing before it runs */
    stay = (struct stay){session_hold(session), serial};
    STORE(session->starter, stay.serial);
    STORE(session->starter_has_called_init, !is_set(request, "implicit"));
    result = serial < 0                     ? serial
             : log && names_trace_file(log) ? apply_arguments(request, &stay, log, false)
                                            : 0;
    if (result) {
        leave(&stay);
        session_abandon(session);
        return result;
    }
    set_layers(&stay, layers);
    session_run(session);
    leave(&stay);
    answer(request, true);
    warn_of_settings(request, &resolved, programs_absence());
    return 0;
}

/*
 * A recording that a program asked for has only the layers that its INITs want. It must not go
 * without them because a newer one took this INIT, whose arguments are that one's alone.
 */
static void serve_older(const struct request *request, const struct session *newest)
{
    uint32_t serial;
    AUTO_SESSIONS struct session **sessions = sessions_of_process(request->caller->proc, &serial);

    for (size_t i = 0; sessions[i]; i++) {
        struct stay stay = {sessions[i], serial};

        if (stay.session == newest || !LOAD(stay.session->starter) ||
            !is_own(request, stay.session) || !session_pin(stay.session))
            continue;
        set_layers(&stay, layers_of(&stay) | wanted_layers(request, stay.session));
        session_unpin(stay.session);
    }
}

int library_init(struct request *request)
{
    CLEANUP(leave) struct stay stay = {};

    if (find_own_stay(request, &stay)) {
        serve_older(request, stay.session);
        return join(request, &stay);
    }
    if (programs_absence() && !is_set(request, "has_ring"))
        return fail(request->failure, programs_absence()->error, "%s", programs_absence()->text);
    if (!request->connection->on_beacon)
        return begin_recording(request);
    answer(request, false);
    return 0;
}

static void finalize(struct member *member, void *argument)
{
    (void)argument;
    dispatch_finalize(member->process, 1 << member->place);
}

/* Moving a trace out of the spool may take longer than a client waits for a silent daemon. */
static void say_still_working(void *argument)
{
    const struct request *request = argument;
    AUTO_MESSAGE struct dft_message interim = {};

    dft_message_add(&interim, "working", "1");
    if (is_set(request, "patient"))
        dft_message_send(request->socket, &interim, 0);
}

/* With no dftracer-ctl to print a summary, the program that asked must be told. */
static void warn_of_outcome(struct request *request, const struct stay *stay, bool has_failed,
                            bool traced_io)
{
    struct recording *recording = stay->session->recording;
    bool is_starter = LOAD(stay->session->starter) == stay->serial;
    const char *misspelt = filter_misspelt_dir(&recording->filter);

    if (is_starter || has_failed || outbox_lacks_room(&recording->outbox))
        ledger_warn(&recording->ledger, request->reply);
    /* DFTracer takes the start of a name too, such as /data/train_ */
    if (misspelt && traced_io && is_starter)
        dft_message_addf(request->reply, "warning",
                         "no I/O was recorded: the data dir %.500s does not exist; name a whole "
                         "folder or file",
                         misspelt);
}

/* Of another user's recording, the caller learns nothing. */
static int finalize_in(struct request *request, const struct stay *stay)
{
    struct recording *recording = stay->session->recording;
    uint64_t unwritten = LOAD(recording->ledger.unwritten);
    bool own = is_own(request, stay->session), traced_io = layers_of(stay) & LAYER_BIT(POSIX);

    if (own && LOAD(stay->session->starter) && !is_set(request, "keep"))
        set_layers(stay, 0);
    if (stay->session->layers & LAYER_BIT(STACKS))
        shares_await_events(recording->serial);
    visit(stay, finalize, NULL);
    shares_catch_up(recording->serial); /* for descendants that have just exited */
    if (!own) {
        outbox_flush_within(&recording->outbox, OTHERS_PATIENCE_NS);
        return 0;
    }
    if (!outbox_flush_ticking(&recording->outbox, OUTPUT_PATIENCE_NS, say_still_working, request))
        return fail(request->failure, ETIMEDOUT,
                    "the trace is not complete: the output folder does not answer");
    warn_of_outcome(request, stay, LOAD(recording->ledger.unwritten) != unwritten, traced_io);
    return 0;
}

int library_finalize(struct request *request)
{
    uint32_t serial;
    AUTO_SESSIONS struct session **sessions = sessions_of_process(request->caller->proc, &serial);
    int result = 0;

    for (size_t i = 0; sessions[i]; i++) {
        if (!sessions[i]->recording->summary && session_pin(sessions[i])) {
            result = finalize_in(request, &(struct stay){sessions[i], serial}) ?: result;
            session_unpin(sessions[i]);
        }
    }
    return result;
}
