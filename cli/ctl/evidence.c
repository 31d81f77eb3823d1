#include "evidence.h"

#include "daemon.h"
#include "figures.h"
#include "lib/base/values.h"
#include "programs.h"
#include "run.h"
#include "signals.h"
#include "stacks.h"
#include "start_stop.h"

#include <limits.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/signalfd.h>

#define DURATION_NS (10 * NS_PER_SECOND)
#define MARGIN_NS                                                                  \
    (60 * NS_PER_SECOND) /* then the daemon ends a recording whose client has gone \
                          */
#define STACKS_TIMEOUT "3s"
#define CLASHES_MAX 1000

/* A recording that is under way. */
struct watch {
    int connection;
    const char *id, *pid, *job;
    uint64_t duration_ns;
    int interruption; /* becomes readable when the time is to be cut short */
    json_t *stacks;
    struct dft_message summary;
    struct failure failure;
    bool is_stopped;
};

uint64_t evidence_duration_ns(const struct options *options)
{
    uint64_t ns = DURATION_NS;

    if (options->given[OPTION_DURATION])
        parse_duration(options->given[OPTION_DURATION], &ns);
    return ns;
}

/* We stop it ourselves, so as to look at the threads first. */
static void adapt_request(struct options *options, const char *prefix, bool is_timed)
{
    AUTO_MESSAGE struct dft_message typed = options->request;
    struct dft_message *request = &options->request;
    const char *layers = options->given[OPTION_LAYERS] ? NULL : getenv("DFTRACER_LAYERS");

    *request = (struct dft_message){};
    for (char *field = typed.fields, *next; field < typed.fields + typed.length; field = next) {
        next = field + strlen(field) + 1;
        const char *key = strsep(&field, "=");

        if (!equals(key, "duration") && !equals(key, "output"))
            dft_message_add(request, key, field);
    }
    dft_message_add(request, "output", prefix);
    dft_message_add(request, "layers", "waits,stacks");
    dft_message_add(request, "sum_floods", "1");
    dft_message_add(request, "keep_last", "off"); /* whatever the environment says */
    if (layers)
        dft_message_add(request, "layers", layers);
    if (is_timed)
        dft_message_addf(request, "duration", "%llums",
                         (evidence_duration_ns(options) + MARGIN_NS) / NS_PER_MS);
}

/* A connection that becomes readable when the recording ends by itself; or -1. */
static int ask_for_end(const char *id)
{
    AUTO_MESSAGE struct dft_message request = {};
    struct failure failure;
    AUTO_CLOSE int connection = daemon_connect(&failure);

    dft_message_add(&request, "op", "wait");
    dft_message_add(&request, "id", id);
    return connection < 0 || dft_message_send(connection, &request, DFT_FOREVER)
               ? -1
               : take_fd(&connection);
}

/* Returns whether the recording is still going. */
static bool wait_out(const struct watch *watch)
{
    AUTO_CLOSE int ending = ask_for_end(watch->id);
    struct pollfd sources[] = {{watch->interruption, POLLIN, 0}, {ending, POLLIN, 0}};
    uint64_t end_ns = now_ns() + watch->duration_ns;

    for (uint64_t time_ns; !sources[0].revents && (time_ns = now_ns()) < end_ns;) {
        AUTO_MESSAGE struct dft_message reply = {};

        poll(sources, 2, MIN((end_ns - time_ns) / NS_PER_MS + 1, INT_MAX));
        if (!sources[1].revents)
            continue;
        if (dft_message_receive(ending, &reply, DFT_REPLY_MAX, DFT_FOREVER) ||
            !equals(dft_message_get(&reply, "code"), "limit"))
            return false;
        sources[1].fd = -1;
    }
    return true;
}

/* A job that has just ended has none, and needs none. */
static void take_stacks(struct watch *watch)
{
    AUTO_MESSAGE struct dft_message request = {}, reply = {};
    struct failure failure;

    if (stacks_make_request(watch->pid, watch->job, STACKS_TIMEOUT, &request, &failure))
        return;
    /* Over another connection: a private daemon may leave after a refusal. */
    AUTO_CLOSE int connection = daemon_connect(&failure);

    if (connection >= 0 && !daemon_ask(connection, &request, &reply, &failure))
        watch->stacks = stacks_in_reply(&reply);
    else if (failure.error != ENOENT && failure.error != ESRCH)
        say("warning: cannot look at the threads, so a hang may go unexplained: %s", failure.text);
}

static void stop(struct watch *watch, const char *grace)
{
    AUTO_MESSAGE struct dft_message request = {};

    dft_message_add(&request, "op", "stop");
    dft_message_add(&request, "id", watch->id);
    if (grace)
        dft_message_add(&request, "grace", grace);
    if (!watch->is_stopped)
        daemon_ask(watch->connection, &request, &watch->summary, &watch->failure);
    watch->is_stopped = true;
}

/* Nodes share folders, and may share a name. */
static char *write_stacks(const char *prefix, const json_t *stacks)
{
    AUTO_FREE char *host = copy_string(text_in(stacks, "host"));

    for (char *slash = host; (slash = strchr(slash, '/'));)
        *slash = '_';
    for (int clashes = 0; clashes < CLASHES_MAX; clashes++) {
        char *path = clashes ? format_string("%s-%s-%d.stacks.json", prefix, host, clashes)
                             : format_string("%s-%s.stacks.json", prefix, host);
        FILE *out = fopen(path, "wxe");

        if (out)
            print_json(out, stacks);
        if (out && !(ferror(out) | fclose(out)))
            return path;
        int error = errno;

        if (out)
            unlink(path);
        if (error != EEXIST)
            say("warning: cannot write %s, so a hang may go unexplained: %s", path,
                strerror(error));
        free(path);
        if (error != EEXIST)
            break;
    }
    return NULL;
}

/* Whoever asks from within the job is recorded with it. */
static bool is_own_trace(const char *path)
{
    AUTO_FREE char *part = format_string("-dftracer-ctl-%d", getpid());
    const char *at = strstr(basename(path), part);

    return at && strchr(".-", at[strlen(part)]);
}

static json_t *gather(const struct watch *watch)
{
    json_t *summary = json_loads(dft_message_get(&watch->summary, "summary") ?: "", 0, NULL);
    const json_t *traces = json_object_get(summary, "traces");
    json_t *trace;
    size_t i;

    if (!summary)
        return NULL;
    json_t *files = json_array();
    AUTO_FREE char *stacks =
        watch->stacks ? write_stacks(text_in(summary, "output"), watch->stacks) : NULL;

    json_array_foreach (traces, i, trace) {
        if (is_own_trace(json_string_value(trace) ?: ""))
            unlink(json_string_value(trace));
        else
            json_array_append(files, trace);
    }
    if (stacks && json_array_size(files))
        json_array_append_new(files, json_string(stacks));
    return json_pack("{so so sb}", "summary", summary, "files", files, "is_cut",
                     count_in(summary, "trace_count") > json_array_size(traces));
}

static void end_watch(struct watch *watch)
{
    json_decref(watch->stacks);
    dft_message_free(&watch->summary);
    close_fd(&watch->interruption);
}

int evidence_of_running(struct options *options, const char *prefix, json_t **evidence,
                        struct failure *failure)
{
    CLEANUP(end_watch)
    struct watch watch = {.pid = options->given[OPTION_PID],
                          .job = options->given[OPTION_JOB],
                          .duration_ns = evidence_duration_ns(options),
                          .interruption = -1};
    AUTO_MESSAGE struct dft_message reply = {};
    struct signalfd_siginfo caught;

    adapt_request(options, prefix, true);
    AUTO_CLOSE int connection = start_recording(options, &reply, failure);

    if (connection < 0)
        return connection;
    watch.connection = connection;
    watch.interruption = catch_interrupts();
    watch.id = dft_message_get(&reply, "id") ?: "";
    print_warnings(&reply);
    if (!options->given[OPTION_QUIET])
        say("recording for %s; Ctrl-C answers sooner",
            TIME((double)watch.duration_ns / NS_PER_SECOND));
    if (wait_out(&watch))
        take_stacks(&watch);
    if (poll(&(struct pollfd){watch.interruption, POLLIN, 0}, 1, 0) > 0 &&
        read(watch.interruption, &caught, sizeof(caught)) > 0)
        release_interrupts(); /* a second one gives up */
    stop(&watch, NULL);
    *failure = watch.failure;
    return (*evidence = gather(&watch)) ? 0 : -(failure->error ?: EIO);
}

static void *time_command(void *argument)
{
    struct watch *watch = argument;

    if (wait_out(watch) && poll(&(struct pollfd){watch->interruption, POLLIN, 0}, 1, 0) <= 0) {
        take_stacks(watch);
        stop(watch, NULL);
    }
    return NULL;
}

int evidence_of_command(struct options *options, const char *prefix, json_t **evidence)
{
    CLEANUP(end_watch)
    struct watch watch = {.duration_ns = evidence_duration_ns(options), .interruption = -1};
    CLEANUP(run_free) struct run run = {.connection = -1};
    bool is_timed = options->given[OPTION_DURATION];
    struct failure failure;
    pthread_t timer;

    adapt_request(options, prefix, is_timed);
    if (run_prepare(&run, options, true, &failure))
        return report_failure(&failure);
    AUTO_FREE char *pid = format_string("%d", run.pid);

    watch.pid = pid;
    watch.connection = run.connection;
    watch.id = dft_message_get(&run.reply, "id") ?: "";
    watch.interruption = eventfd(0, EFD_CLOEXEC);
    run_release(&run);
    is_timed = is_timed && !pthread_create(&timer, NULL, time_command, &watch);
    int status = run_wait(&run);

    eventfd_write(watch.interruption, 1);
    if (is_timed)
        pthread_join(timer, NULL);
    signals_end_a_long_wait(status);
    stop(&watch, DESCENDANTS_GRACE);
    if (watch.failure.error)
        return status ?: report_failure(&watch.failure);
    *evidence = run.has_run ? gather(&watch) : NULL;
    return status;
}
