#include "session.h"

#include "exchange.h"
#include "protocol/find_program.h"
#include "protocol/revisions.h"
#include "protocol/spawn.h"
#include "protocol/switches.h"
#include "sandbox.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define INIT_TIMEOUT_MS 10000
#define PRIVATE_INIT_TIMEOUT_MS 30000 /* it has its programs to load */
#define FINALIZE_TIMEOUT_MS 30000
#define LEAVING_TIMEOUT_MS 2000

static unsigned own_layers;
static unsigned harmless_filters; /* so many seccomp filters are known to allow our sockets */

struct caller_state {
    int error_number;
    int cancel_state;
};

static struct caller_state save_caller_state(void)
{
    struct caller_state state = {.error_number = errno};

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state.cancel_state);
    return state;
}

static void restore_caller_state(const struct caller_state *state)
{
    pthread_setcancelstate(state->cancel_state, NULL);
    errno = state->error_number;
}

#define KEEP_CALLER_STATE                                                               \
    struct caller_state caller __attribute__((cleanup(restore_caller_state), unused)) = \
        save_caller_state()

static bool is_silenced(void)
{
    return dft_monotonic_ms() < dft_self.copies.process->silent_until;
}

/* The daemon reads the YAML file and has the last word; this only avoids starting one in vain. */
static bool may_be_enabled(void)
{
    const char *enable = dft_setting("DFTRACER_ENABLE");
    bool on;

    if (!enable[strspn(enable, DFT_SPACE)])
        return *dft_setting("DFTRACER_CONFIGURATION");
    return dft_parse_switch(enable, &on) != 0 || on;
}

static void say_why_there_is_no_daemon(struct dft_attempt attempt)
{
    const char *path = dft_service_path();

    if (!attempt.is_private)
        dft_warn("not tracing: cannot connect to %s: %s", path, strerror(-attempt.fd));
    else if (attempt.fd == -EPERM)
        dft_warn("not tracing: no service at %s, and only root can record I/O without one; "
                 "ask for `dftracerd serve` on this node",
                 path);
    else if (attempt.fd == -ENOENT)
        dft_warn("not tracing: no service at %s, and dftracerd was not found; %s", path,
                 DFTRACER_DAEMON_CURE);
    else
        dft_warn("not tracing: no service at %s, and dftracerd did not start: %s", path,
                 strerror(-attempt.fd));
}

/* A job runs on, so unlike dftracer-ctl we say this afterwards. */
static void warn_of_older_daemon(const struct dft_message *request, const struct dft_message *reply)
{
    bool records = dft_has_flag(reply, "recorded");
    char lacks[DFT_LACKS_SIZE];

    if ((records || dft_message_get(reply, "error")) &&
        dft_lacks(DFT_FIRST_REVISION, request, lacks) &&
        dft_lacks(dft_revision_of(reply), request, lacks))
        dft_warn("%s: the running dftracerd is older than this library, and lacks %s",
                 records ? "tracing all the same" : "not tracing", lacks);
}

static int send_init(int fd, int endpoint, const struct dft_message *request)
{
    struct dft_message reply = {0};
    int timeout_ms = endpoint == DFT_PRIVATE ? PRIVATE_INIT_TIMEOUT_MS : INIT_TIMEOUT_MS;
    int error = dft_send_and_wait(dft_self.copies.process, fd, request, timeout_ms)
                    ?: dft_message_receive(fd, &reply, DFT_REPLY_MAX, DFT_STOPPED_CHECK_MS);
    const char *complaint = dft_message_get(&reply, "error") ?: dft_warning_in(&reply);

    if (dft_has_flag(&reply, "recorded"))
        dft_note_recorded(fd, &reply, endpoint);
    warn_of_older_daemon(request, &reply);
    if (complaint)
        dft_warn("%s", complaint);
    dft_message_free(&reply);
    return error;
}

static int send_init_to_any(int fd, bool is_private, void *request)
{
    return send_init(fd, is_private ? DFT_PRIVATE : DFT_SERVICE, request);
}

/* Sends `request`, with `layers`, to `recorder` or else to a daemon that can start a recording. */
static void request_layers(struct dft_recorder recorder, struct dft_message *request,
                           unsigned layers)
{
    struct dft_attempt attempt = {.fd = recorder.fd};

    dft_message_add(request, "op", "init");
    dft_message_add(request, "io", layers & DFT_LAYER_IO ? "1" : "0");
    dft_message_add(request, "regions", layers & DFT_LAYER_REGIONS ? "1" : "0");
    if (*dft_self.probe_field)
        dft_message_add(request, "probe", strchr(dft_self.probe_field, '=') + 1);
    if (dft_self.probe.announce)
        dft_message_add(request, "has_ring", "1");
    if (strstr(dft_setting("LD_PRELOAD"), "libdftracer_"))
        dft_message_add(request, "ld_preload", dft_setting("LD_PRELOAD"));
    dft_request_add_context(request);

    if (recorder.fd >= 0)
        attempt.error = send_init(recorder.fd, recorder.endpoint, request);
    else
        attempt =
            dft_ask_any_daemon(send_init_to_any, request,
                               dft_self.probe.announce ? DFT_REGIONS_WILL_DO : DFT_NEEDS_KERNEL);
    if (attempt.fd >= 0)
        dft_disconnect(attempt.fd);
    else
        say_why_there_is_no_daemon(attempt);
    if (attempt.error == -ETIMEDOUT)
        dft_self.copies.process->silent_until = dft_monotonic_ms() + DFT_SILENCE_MS;
    if (attempt.error)
        dft_warn("dftracerd %s; running on without it", dft_describe_silence(attempt.error));
    dft_message_free(request);
}

/* `filters` is how many the process has. */
static bool sockets_are_harmless(unsigned filters)
{
    return filters <= harmless_filters;
}

/* After load, even counting the filters may be forbidden, so the ring's reader is asked first. */
static bool may_use_sockets(void)
{
    /* Filters are never removed, and a reader counts them once more as it leaves. */
    if (dft_ring && !sockets_are_harmless(DFT_LOAD(dft_ring->filters)))
        return false;
    /* Its reader was killed. */
    if ((dft_listeners() & DFT_RING_IS_READ) && !*dft_self.probe.semaphore && !may_be_enabled() &&
        dft_self.copies.process->last_daemon)
        return false;

    int filters = dft_self.probe.announce && *dft_self.probe.semaphore
                      ? dft_ask_for_filters(dft_self.probe.announce)
                      : -ENOENT;

    return sockets_are_harmless(filters < 0 ? dft_count_filters() : (unsigned)filters);
}

static bool may_be_recorded(void)
{
    return dft_self.copies.process->last_daemon ||
           (dft_self.probe.address && dft_self.probe.is_recording());
}

static void greet(bool asks)
{
    bool is_under_run = secure_getenv("DFTRACER_RUN");
    struct dft_recorder recorder = dft_find_recorder(DFT_HELLO_TIMEOUT_MS, asks || is_under_run);

    /* In a rootless container without the socket. */
    if (recorder.fd < 0 && recorder.saw_stranger && is_under_run &&
        access(dft_service_path(), F_OK) != 0) {
        if (!dft_self.probe.address)
            return;
        dft_ring_expect_reader(DFT_PROBE_UNTIL_READ);
        dft_offer_records(dft_ring ? DFT_OFFERS_IN_PLACE_OF_PROBE : DFT_OFFERS_ALL);
        dft_set_own_semaphore();
    } else if (asks) {
        struct dft_message request = {0};

        dft_message_add(&request, "implicit", "1");
        request_layers(recorder, &request, own_layers);
    } else if (recorder.fd >= 0) {
        dft_disconnect(recorder.fd);
    } else if (recorder.error) {
        dft_warn("dftracerd %s; running on without it", dft_describe_silence(recorder.error));
    }
}

/* The daemon learns of a child's ring from the kernel, or else must be greeted. */
static void begin_child(uint32_t parents)
{
    KEEP_CALLER_STATE;
    bool is_recorded =
        *dft_self.probe.semaphore && (parents & (DFT_RING_IS_READ | DFT_PROBE_UNTIL_READ));

    dft_ring_renew(parents & DFT_PROBE_ALWAYS);
    if (is_recorded && dft_self.hands_over_descriptor) {
        if (is_silenced() || !sockets_are_harmless(dft_count_filters()))
            return;
        greet(false);
        if (!dft_listeners() && own_layers && !is_silenced() && may_be_enabled())
            greet(true); /* its parent has been quicker to end */
    } else if (is_recorded) {
        dft_ring_expect_reader(DFT_READER_IS_AWAITED | DFT_PROBE_UNTIL_READ);
    }
}

void dft_session_load(struct dft_probe own, unsigned layers)
{
    KEEP_CALLER_STATE;
    const void *probe = own.address;

    dft_self.copies = dft_find_copies();
    dft_self.probe = own;
    own_layers = layers;
    if (probe)
        snprintf(dft_self.probe_field, sizeof(dft_self.probe_field), "probe=%" PRIxPTR,
                 (uintptr_t)probe);
    if (own.announce)
        dft_ring_make(probe, begin_child);

    bool asks = layers && !(probe && dft_self.copies.preloaded) &&
                !dft_self.copies.process->finalized && may_be_enabled();
    if (!probe && !asks)
        return;

    unsigned filters = dft_count_filters();
    bool is_under_run = secure_getenv("DFTRACER_RUN");

    const char *given = dft_setting(DFT_FILTERS_VARIABLE);

    harmless_filters =
        may_be_enabled() && !is_under_run && !*given ? filters : strtoul(given, NULL, 10);
    if (sockets_are_harmless(filters)) {
        if (dft_ring && !filters)
            dft_ring_notice_clones();
        if (!is_silenced())
            greet(asks);
    } else if (is_under_run && probe) {
        dft_ring_expect_reader(DFT_READER_IS_AWAITED | DFT_RING_IS_READ);
        if (!dft_ring)
            dft_offer_records(DFT_OFFERS_ALL);
        dft_set_own_semaphore();
    }
}

void dft_session_init(unsigned layers, const char *log, const char *data_dirs)
{
    KEEP_CALLER_STATE;
    struct dft_message request = {0};

    dft_self.copies.process->finalized = false;
    if (!(may_be_recorded() || may_be_enabled()) || is_silenced() || !may_use_sockets())
        return;

    struct dft_recorder recorder = dft_find_recorder(INIT_TIMEOUT_MS, true);
    if (recorder.fd < 0 && !may_be_enabled())
        return;
    if (log && *log)
        dft_message_add(&request, "log", log);
    if (data_dirs && *data_dirs)
        dft_message_add(&request, "data_dirs", data_dirs);
    request_layers(recorder, &request, layers);
}

static void finalize_files(bool keep_recording)
{
    KEEP_CALLER_STATE;
    struct dft_short_reply reply;

    if (!may_be_recorded() || is_silenced() || !may_use_sockets())
        return;

    bool started = dft_self.copies.process->starter == getpid();
    struct dft_recorder recorder = dft_find_recorder(FINALIZE_TIMEOUT_MS, true);
    int error = recorder.error ?: -ECONNRESET;

    if (recorder.fd >= 0) {
        error = dft_ask_briefly(dft_self.copies.process, recorder.fd,
                                DFT_FIELDS("op=finalize", keep_recording ? "keep=1" : ""), &reply,
                                FINALIZE_TIMEOUT_MS);
        if (!error) {
            const char *complaint = dft_message_get(&reply.message, "error")
                                        ?: dft_message_get(&reply.message, "warning");

            if (complaint) {
                dft_make_room_for_complaint();
                dft_warn("%s", complaint);
            }
            if (dft_has_flag(&reply.message, "leaving"))
                dft_message_receive_into(recorder.fd, &reply.message, reply.buffer, 0,
                                         LEAVING_TIMEOUT_MS);
        }
        dft_disconnect(recorder.fd);
    }
    dft_self.copies.process->starter = 0;
    if (error == -ECONNRESET && started)
        dft_warn("the recording ended before this program did");
    else if (error && (started || recorder.fd >= 0))
        dft_warn("dftracerd %s; the trace may be incomplete", dft_describe_silence(error));
}

void dft_session_finalize(void)
{
    dft_self.copies.process->finalized = true;
    finalize_files(false);
}

static bool is_starter(void)
{
    pid_t starter = dft_self.copies.process->starter;

    return starter && starter == (dft_ring ? (pid_t)dft_ring->pid : getpid());
}

static void complete_trace_at_exit(int status, void *unused)
{
    (void)status, (void)unused;
    if (!is_starter())
        return;
    /* What exit is about to do. fflush(NULL) would wait for a thread that is reading stdin. */
    fcloseall();
    finalize_files(false);
}

static void unload(void)
{
    if (!dft_self.copies.is_own_permanent && dft_self.probe.address && !*dft_self.probe.semaphore)
        dft_ring_drop_if_unused();
    if (!dft_self.copies.owner || !is_starter())
        return;
    /*
     * A handler that is registered now runs after every destructor. A copy that can be unloaded
     * must leave none behind, and cannot tell dlclose from exit, so its process stays recorded.
     */
    if (!dft_self.copies.permanent || on_exit(complete_trace_at_exit, NULL) != 0)
        finalize_files(true);
}

/* After every other destructor of this file, of any priority. */
static void (*unload_last)(void) __attribute__((section(".fini_array.00001"), used)) = unload;
