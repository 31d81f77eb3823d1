#include "library.h"

#include "daemon/kernel/programs.h"
#include "daemon/track/async.h"
#include "daemon/track/shard.h"
#include "enrol.h"
#include "lib/options/settings.h"
#include "resolve.h"

/* The calling process within a recording, which cannot close meanwhile. */
struct member {
    struct session *session;
    uint32_t serial;
};

static void leave(struct member *member)
{
    if (member->session)
        session_unpin(member->session);
    session_drop(&member->session);
}

static bool find_member(const struct request *request, struct member *member)
{
    member->session = session_of_process(request->caller->proc, &member->serial);
    if (member->session && !session_pin(member->session))
        session_drop(&member->session);
    return member->session;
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

static uint8_t layers_of(const struct member *member)
{
    struct process_entry *entry = kernel_process(member->serial);

    return entry ? LOAD(entry->layers) : 0;
}

static void set_layers(struct process *process, void *layers)
{
    STORE(process->entry->layers, *(uint8_t *)layers);
}

/* A region is timed by its process's clock, and I/O by the node's. */
static bool has_shifted_clock(int proc)
{
    AUTO_FCLOSE FILE *offsets = proc_fopen(proc, "timens_offsets");
    long seconds, nanoseconds;

    return offsets && fscanf(offsets, "%*s %ld %ld", &seconds, &nanoseconds) == 2 &&
           (seconds || nanoseconds);
}

/* With `everywhere`, also in copies of the library that greeted us before regions were on. */
static void answer_recorded(struct request *request, struct member *member, bool everywhere)
{
    uint64_t address = strtoull(field(request, "probe") ?: "0", NULL, 16);
    const struct caller *caller = request->caller;
    AUTO_SESSION struct session *session = session_hold(member->session);
    struct probe_set *probes = &session->probes;
    struct failure failure;

    leave(member); /* the library's file system may hang, and the recording must still stop */
    if (layers_of(member) & LAYER_REGIONS) {
        int result = address ? probe_set_attach(probes, caller->proc, member->serial, address,
                                                &caller->user, &failure)
                             : 0;

        /* With no uprobe the library sets its own semaphore. The warning is for older ones. */
        if (result) {
            dft_message_add(request->reply, "warning", failure.text);
            dft_message_add(request->reply, "arm", "1");
        }
        if (everywhere)
            probe_set_attach(probes, caller->proc, member->serial, OTHER_ADDRESSES, &caller->user,
                             &failure);
        if (has_shifted_clock(caller->proc))
            dft_message_add(request->reply, "warning",
                            "regions and I/O will not line up: this program's time namespace "
                            "shifts CLOCK_MONOTONIC");
    }
    dft_message_add(request->reply, "recorded", "1");
    if (LOAD(session->starter) == member->serial)
        dft_message_add(request->reply, "started", "1");
}

int library_hello(struct request *request)
{
    CLEANUP(leave) struct member member = {};

    if (find_member(request, &member))
        answer_recorded(request, &member, false);
    else
        dft_message_add(request->reply, "recorded", "0");
    return 0;
}

/* As one, since the library prints one line; and last, since with `arm` it skips the first. */
static void warn_of_settings(struct request *request, const struct resolved *resolved)
{
    char line[sizeof(request->failure->text)] = "";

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
    shards_catch_up();
    for (size_t i = 0; i < ARRAY_SIZE(kernel.shared->muted); i++)
        STORE(kernel.shared->muted[i], 0);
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

static void redirect(struct process *process, void *argument)
{
    struct redirection *to = argument;

    process_redirect(process, to->output, to->log, to->exact, to->regions_only);
}

/* The log is written as the calling process's user, who need not own the recording. */
static int apply_arguments(struct request *request, struct member *member, const char *log,
                           bool regions_only)
{
    CLEANUP(resolved_free) struct resolved resolved = NOT_RESOLVED;
    AUTO_MESSAGE struct dft_message extra = {};
    const struct dft_message *settings = &resolved.settings;
    struct redirection to = {.regions_only = regions_only};

    dft_message_add(&extra, "forgiving", "1");
    dft_message_add(&extra, log ? "log" : "no_output", log ?: "1");
    if (member->session->spool)
        dft_message_add(&extra, "recording_spool", member->session->spool);
    int result = resolve_settings(request, &extra, &resolved);

    if (!result && field(request, "data_dirs"))
        widen_filter(member->session->recording, settings, false);
    if (result || !log || (result = open_output(request, member->session, &resolved, &to.output)))
        return result;
    AUTO_FREE char *path = format_string("%s/%s", dft_message_get(settings, "folder") ?: "", log);

    to.log = path;
    to.exact = dft_message_get(settings, "exact");
    if (!shards_visit_process(member->serial, redirect, &to))
        output_drop(to.output);
    return 0;
}

static uint8_t wanted_layers(const struct request *request, const struct session *session)
{
    return (is_set(request, "io") && LOAD(session->io) ? LAYER_IO : 0) |
           (is_set(request, "regions") ? LAYER_REGIONS : 0);
}

static void follow_main_output(struct process *process, void *argument)
{
    struct recording *recording = process->recording;

    (void)argument;
    process_redirect(process, recording_hold_output(recording), "", false, false);
}

static int join(struct request *request, struct member *member)
{
    CLEANUP(resolved_free) struct resolved resolved = NOT_RESOLVED;
    struct session *session = member->session;
    uint8_t before = layers_of(member);
    const char *log = field(request, "log");
    int result = 0;

    if (LOAD(session->starter) == member->serial && !is_set(request, "implicit") &&
        !__atomic_exchange_n(&session->starter_has_called_init, true, __ATOMIC_ACQ_REL) &&
        !(before & LAYER_IO)) {
        bool disabled;

        result = reconfigure(request, session, &resolved, &disabled);
        if (disabled) {
            STORE(session->starter_has_called_init, false); /* a later INIT is judged afresh */
            shards_visit_process(member->serial, set_layers, &(uint8_t){0});
            answer_recorded(request, member, false);
            return 0;
        }
        if (!result && !(log && names_trace_file(log))) {
            shards_visit_process(member->serial, follow_main_output, NULL);
            log = NULL;
        }
    }
    if (!result && (log || field(request, "data_dirs")))
        result = apply_arguments(request, member, log, before & LAYER_IO);
    if (result)
        return result;
    uint8_t layers = before | wanted_layers(request, session);

    if (layers != before)
        shards_visit_process(member->serial, set_layers, &layers);
    answer_recorded(request, member, (layers ^ before) & LAYER_REGIONS);
    warn_of_settings(request, &resolved);
    return 0;
}

static int begin_recording(struct request *request)
{
    CLEANUP(resolved_free) struct resolved resolved = NOT_RESOLVED;
    CLEANUP(leave) struct member member = {};
    AUTO_SESSION struct session *session = NULL;
    const struct caller *caller = request->caller;
    AUTO_FREE char *target = format_string("pid %d", caller->status.ids[caller->status.depth]);
    const char *log = field(request, "log");
    int result = resolve_for_recording(request, true, &resolved);

    if (!result && dft_message_get(&resolved.settings, "idle")) {
        dft_message_add(request->reply, "recorded", "0");
        return 0;
    }
    result = result
                 ?: session_create(caller, target, &resolved.agent, &resolved.settings, &session,
                                   request->failure);
    if (result)
        return result;
    int serial = enrol_process(session, caller, caller->proc, 0, request->failure);
    uint8_t layers = wanted_layers(request, session);

    session_pin(session); /* it cannot be closing before it runs */
    member = (struct member){session_hold(session), serial};
    STORE(session->starter, member.serial);
    STORE(session->starter_has_called_init, !is_set(request, "implicit"));
    result = serial < 0                     ? serial
             : log && names_trace_file(log) ? apply_arguments(request, &member, log, false)
                                            : 0;
    if (result) {
        leave(&member);
        session_abandon(session);
        return result;
    }
    shards_visit_process(serial, set_layers, &layers);
    session_run(session);
    answer_recorded(request, &member, true);
    warn_of_settings(request, &resolved);
    return 0;
}

int library_init(struct request *request)
{
    CLEANUP(leave) struct member member = {};

    if (find_member(request, &member))
        return join(request, &member);
    if (!request->connection->on_beacon)
        return begin_recording(request);
    dft_message_add(request->reply, "recorded", "0");
    return 0;
}

static void finalize(struct process *process, void *argument)
{
    (void)argument;
    async_give_up(process);
    process_finalize(process);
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

int library_finalize(struct request *request)
{
    CLEANUP(leave) struct member member = {};

    if (!find_member(request, &member))
        return 0;
    struct recording *recording = member.session->recording;
    uint64_t unwritten = LOAD(recording->ledger.unwritten);
    bool traced_io = layers_of(&member) & LAYER_IO;

    if (LOAD(member.session->starter) && !is_set(request, "keep"))
        shards_visit_process(member.serial, set_layers, &(uint8_t){0});
    shards_visit_process(member.serial, finalize, NULL);
    shards_catch_up(); /* for descendants that have just exited */
    if (!outbox_flush_ticking(&recording->outbox, OUTPUT_PATIENCE_NS, say_still_working, request))
        return fail(request->failure, ETIMEDOUT,
                    "the trace is not complete: the output folder does not answer");
    /* With no dftracer-ctl to print a summary, the program that asked must be told. */
    if (LOAD(member.session->starter) == member.serial ||
        LOAD(recording->ledger.unwritten) != unwritten || outbox_lacks_room(&recording->outbox))
        ledger_warn(&recording->ledger, request->reply);
    const char *misspelt = filter_misspelt_dir(&recording->filter);

    /* DFTracer takes the start of a name too, such as /data/train_ */
    if (misspelt && traced_io && LOAD(member.session->starter) == member.serial)
        dft_message_addf(request->reply, "warning",
                         "no I/O was recorded: the data dir %.500s does not exist; name a whole "
                         "folder or file",
                         misspelt);
    return 0;
}
