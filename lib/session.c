#include "session.h"

#include "exchange.h"
#include "protocol/spawn.h"
#include "protocol/switches.h"
#include "sandbox.h"
#include "warning.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define HELLO_TIMEOUT_MS 3000
#define INIT_TIMEOUT_MS 10000
#define PRIVATE_INIT_TIMEOUT_MS 30000 /* it has its programs to load */
#define FINALIZE_TIMEOUT_MS 30000
#define LEAVING_TIMEOUT_MS 2000
#define SILENCE_MS 30000

enum endpoint {
    NO_DAEMON,
    SERVICE,
    PRIVATE,
    FIRST_BEACON,
    ENDPOINT_END = FIRST_BEACON + DFT_BEACON_COUNT
};

static struct dft_copies copies;
static char probe_field[32];
static struct dft_probe own_probe;
static unsigned own_layers;
static unsigned harmless_filters;  /* so many seccomp filters are known to allow our sockets */
static bool hands_over_descriptor; /* of its ring, to a daemon that sees nothing in the kernel */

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

#define warn_once(...) dft_warn_once(copies.process, __VA_ARGS__)

/* `spare` is a socket that the last try has left unconnected, or negative. */
static int connect_endpoint(int endpoint, int *spare)
{
    if (endpoint == SERVICE)
        return dft_connect_service();

    struct dft_address address =
        endpoint == PRIVATE ? dft_private_address() : dft_beacon_address(endpoint - FIRST_BEACON);
    int fd = dft_try_trusted(&address, spare);

    return fd == -EPERM && endpoint == PRIVATE ? -ECONNREFUSED : fd;
}

/* For good, where no daemon can. */
static void set_own_semaphore(void)
{
    static atomic_bool has_set_semaphore;

    if (!atomic_exchange(&has_set_semaphore, true))
        ++*own_probe.semaphore;
}

static void offer_records(enum dft_offers offers)
{
    if (offers > *own_probe.offers)
        *own_probe.offers = offers;
}

/* A line that was only advice must not have used up the one for a damaged trace. */
static void make_room_for_complaint(void)
{
    static atomic_bool has_complained;

    if (!atomic_exchange(&has_complained, true))
        atomic_store(&copies.process->warned, 0);
}

static bool hand_over_ring(int daemon)
{
    int fd = dft_ring_renew_as_file();
    struct dft_short_reply reply;
    char field[32];

    if (fd < 0) {
        make_room_for_complaint();
        warn_once("regions are not recorded: no memory for them can be shared: %s", strerror(-fd));
        return false;
    }
    snprintf(field, sizeof(field), "ring_fd=%d", fd);
    int error = dft_ask_briefly(copies.process, daemon, DFT_FIELDS("op=hello", probe_field, field),
                                &reply, HELLO_TIMEOUT_MS);
    close(fd);
    if (!error && dft_has_flag(&reply.message, "ring"))
        return true;
    make_room_for_complaint();
    warn_once("regions are not recorded: dftracerd cannot open this program's descriptors, or the "
              "program has loaded too many copies of libdftracer");
    return false;
}

static void note_recorded(int daemon, const struct dft_message *reply, int endpoint)
{
    copies.process->last_daemon = endpoint;
    if (dft_has_flag(reply, "started"))
        copies.process->starter = getpid();
    if (!own_probe.address)
        return;
    if (dft_has_flag(reply, "no_kernel")) {
        hands_over_descriptor = own_probe.announce;
        if (hands_over_descriptor && dft_has_flag(reply, "arm") &&
            (dft_has_flag(reply, "ring") || hand_over_ring(daemon)))
            set_own_semaphore();
        return;
    }
    if (!dft_has_flag(reply, "ring") && !dft_has_flag(reply, "no_regions"))
        offer_records(DFT_OFFERS_ALL);
    if (dft_has_flag(reply, "arm")) {
        offer_records(DFT_OFFERS_IN_PLACE_OF_PROBE);
        set_own_semaphore();
    }
}

/* With `arm`, the first is for libraries that do not know that field. */
static const char *warning_in(const struct dft_message *reply)
{
    const char *first = dft_message_get(reply, "warning");

    return first && dft_has_flag(reply, "arm") ? dft_message_next(reply, "warning", first) : first;
}

static bool is_slow(pid_t daemon)
{
    return daemon == copies.process->slow_pid && dft_monotonic_ms() < copies.process->slow_until;
}

struct recorder {
    int fd; /* connected to the daemon that records this process, or -1 */
    int endpoint;
    bool saw_stranger; /* in a user namespace, root's beacon looks like one too */
    int error;         /* with fd -1: why a daemon that might be the one gave no answer, or 0 */
};

static void close_spare(const int *spare)
{
    if (*spare >= 0)
        close(*spare);
}

/*
 * Says hello to each daemon until one records this process. A process can be attached to at any
 * time, so an earlier answer only tells whom to ask first, and to give `patience_ms`. One that has
 * not asked to be traced waits for no daemon that is idle or stopped.
 */
static struct recorder find_recorder(int patience_ms, bool has_asked)
{
    struct recorder recorder = {.fd = -1};
    int likely = copies.process->last_daemon;
    int spare __attribute__((cleanup(close_spare))) = -1;
    pid_t asked[ENDPOINT_END] = {0};

    for (int turn = likely ? 0 : 1; turn < ENDPOINT_END; turn++) {
        int endpoint = turn ?: likely;
        bool glances = !has_asked && endpoint == SERVICE;
        int fd = turn == likely ? -1
                 : glances      ? dft_connect_service_at_once()
                                : connect_endpoint(endpoint, &spare);
        bool is_idle = glances && fd != -ENOENT && dft_service_is_idle();

        if (glances && fd == -EAGAIN && !is_idle)
            fd = dft_connect_service();
        bool repeat = false;
        struct dft_short_reply reply;

        recorder.saw_stranger |= fd == -EPERM;
        if (fd < 0)
            continue;
        asked[turn] = dft_peer_pid(fd);
        for (int earlier = 0; earlier < turn; earlier++)
            repeat |= asked[turn] && asked[earlier] == asked[turn];
        if (repeat || is_idle || (turn && is_slow(asked[turn])) ||
            (!has_asked && dft_is_stopped(asked[turn]))) {
            dft_disconnect(fd);
            continue;
        }

        int error = dft_ask_briefly(copies.process, fd, DFT_FIELDS("op=hello", probe_field), &reply,
                                    turn ? HELLO_TIMEOUT_MS : patience_ms);
        const char *refusal = error ? NULL : dft_message_get(&reply.message, "error");

        if (!error && dft_has_flag(&reply.message, "recorded")) {
            if ((refusal = refusal ?: warning_in(&reply.message)))
                warn_once("%s", refusal);
            note_recorded(fd, &reply.message, endpoint);
            return (struct recorder){.fd = fd, .endpoint = endpoint};
        }
        if (refusal && (endpoint == SERVICE || endpoint == likely))
            warn_once("%s", refusal);
        if (error == -ETIMEDOUT) {
            copies.process->slow_pid = asked[turn];
            copies.process->slow_until = dft_monotonic_ms() + SILENCE_MS;
        }
        /* A private daemon that is just leaving resets its last connections. */
        if (error && error != -ECONNRESET)
            recorder.error = error;
        dft_disconnect(fd);
    }
    return recorder;
}

static bool is_silenced(void)
{
    return dft_monotonic_ms() < copies.process->silent_until;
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
        warn_once("not tracing: cannot connect to %s: %s", path, strerror(-attempt.fd));
    else if (attempt.fd == -EPERM)
        warn_once("not tracing: no service at %s, and only root can record I/O without one; "
                  "ask for `dftracerd serve` on this node",
                  path);
    else if (attempt.fd == -ENOENT)
        warn_once(
            "not tracing: no service at %s, and dftracerd was not found; install it (its deb or "
            "rpm, or `sudo make install` in its source), or name it in DFTRACER_DAEMON",
            path);
    else
        warn_once("not tracing: no service at %s, and dftracerd did not start: %s", path,
                  strerror(-attempt.fd));
}

static int send_init(int fd, int endpoint, const struct dft_message *request)
{
    struct dft_message reply = {0};
    int timeout_ms = endpoint == PRIVATE ? PRIVATE_INIT_TIMEOUT_MS : INIT_TIMEOUT_MS;
    int error = dft_send_and_wait(copies.process, fd, request, timeout_ms)
                    ?: dft_message_receive(fd, &reply, DFT_REPLY_MAX, DFT_STOPPED_CHECK_MS);
    const char *complaint = dft_message_get(&reply, "error") ?: warning_in(&reply);

    if (dft_has_flag(&reply, "recorded"))
        note_recorded(fd, &reply, endpoint);
    if (complaint)
        warn_once("%s", complaint);
    dft_message_free(&reply);
    return error;
}

static int send_init_to_any(int fd, bool is_private, void *request)
{
    return send_init(fd, is_private ? PRIVATE : SERVICE, request);
}

/* Sends `request`, with `layers`, to `recorder` or else to a daemon that can start a recording. */
static void request_layers(struct recorder recorder, struct dft_message *request, unsigned layers)
{
    struct dft_attempt attempt = {.fd = recorder.fd};

    dft_message_add(request, "op", "init");
    dft_message_add(request, "io", layers & DFT_LAYER_IO ? "1" : "0");
    dft_message_add(request, "regions", layers & DFT_LAYER_REGIONS ? "1" : "0");
    if (*probe_field)
        dft_message_add(request, "probe", strchr(probe_field, '=') + 1);
    if (own_probe.announce)
        dft_message_add(request, "has_ring", "1");
    if (strstr(dft_setting("LD_PRELOAD"), "libdftracer_"))
        dft_message_add(request, "ld_preload", dft_setting("LD_PRELOAD"));
    dft_request_add_context(request);

    if (recorder.fd >= 0)
        attempt.error = send_init(recorder.fd, recorder.endpoint, request);
    else
        attempt = dft_ask_any_daemon(send_init_to_any, request,
                                     own_probe.announce ? DFT_REGIONS_WILL_DO : DFT_NEEDS_KERNEL);
    if (attempt.fd >= 0)
        dft_disconnect(attempt.fd);
    else
        say_why_there_is_no_daemon(attempt);
    if (attempt.error == -ETIMEDOUT)
        copies.process->silent_until = dft_monotonic_ms() + SILENCE_MS;
    if (attempt.error)
        warn_once("dftracerd %s; running on without it", dft_describe_silence(attempt.error));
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
    if ((dft_listeners() & DFT_RING_IS_READ) && !*own_probe.semaphore && !may_be_enabled() &&
        copies.process->last_daemon)
        return false;

    int filters = own_probe.announce && *own_probe.semaphore
                      ? dft_ask_for_filters(own_probe.announce)
                      : -ENOENT;

    return sockets_are_harmless(filters < 0 ? dft_count_filters() : (unsigned)filters);
}

static bool may_be_recorded(void)
{
    return copies.process->last_daemon || (own_probe.address && own_probe.is_recording());
}

static void greet(bool asks)
{
    bool is_under_run = secure_getenv("DFTRACER_RUN");
    struct recorder recorder = find_recorder(HELLO_TIMEOUT_MS, asks || is_under_run);

    /* In a rootless container without the socket. */
    if (recorder.fd < 0 && recorder.saw_stranger && is_under_run &&
        access(dft_service_path(), F_OK) != 0) {
        if (!own_probe.address)
            return;
        dft_ring_expect_reader(DFT_PROBE_UNTIL_READ);
        offer_records(dft_ring ? DFT_OFFERS_IN_PLACE_OF_PROBE : DFT_OFFERS_ALL);
        set_own_semaphore();
    } else if (asks) {
        struct dft_message request = {0};

        dft_message_add(&request, "implicit", "1");
        request_layers(recorder, &request, own_layers);
    } else if (recorder.fd >= 0) {
        dft_disconnect(recorder.fd);
    } else if (recorder.error) {
        warn_once("dftracerd %s; running on without it", dft_describe_silence(recorder.error));
    }
}

/* The daemon learns of a child's ring from the kernel, or else must be greeted. */
static void begin_child(uint32_t parents)
{
    KEEP_CALLER_STATE;
    bool is_recorded =
        *own_probe.semaphore && (parents & (DFT_RING_IS_READ | DFT_PROBE_UNTIL_READ));

    dft_ring_renew(parents & DFT_PROBE_ALWAYS);
    if (is_recorded && hands_over_descriptor) {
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

    copies = dft_find_copies();
    own_probe = own;
    own_layers = layers;
    if (probe)
        snprintf(probe_field, sizeof(probe_field), "probe=%" PRIxPTR, (uintptr_t)probe);
    if (own.announce)
        dft_ring_make(probe, begin_child);

    bool asks =
        layers && !(probe && copies.preloaded) && !copies.process->finalized && may_be_enabled();
    if (!probe && !asks)
        return;

    unsigned filters = dft_count_filters();
    bool is_under_run = secure_getenv("DFTRACER_RUN");

    const char *given = dft_setting(DFT_FILTERS_VARIABLE);

    harmless_filters =
        may_be_enabled() && !is_under_run && !*given ? filters : strtoul(given, NULL, 10);
    if (sockets_are_harmless(filters)) {
        if (!is_silenced())
            greet(asks);
    } else if (is_under_run && probe) {
        dft_ring_expect_reader(DFT_READER_IS_AWAITED | DFT_RING_IS_READ);
        if (!dft_ring)
            offer_records(DFT_OFFERS_ALL);
        set_own_semaphore();
    }
}

void dft_session_init(unsigned layers, const char *log, const char *data_dirs)
{
    KEEP_CALLER_STATE;
    struct dft_message request = {0};

    copies.process->finalized = false;
    if (!(may_be_recorded() || may_be_enabled()) || is_silenced() || !may_use_sockets())
        return;

    struct recorder recorder = find_recorder(INIT_TIMEOUT_MS, true);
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

    bool started = copies.process->starter == getpid();
    struct recorder recorder = find_recorder(FINALIZE_TIMEOUT_MS, true);
    int error = recorder.error ?: -ECONNRESET;

    if (recorder.fd >= 0) {
        error = dft_ask_briefly(copies.process, recorder.fd,
                                DFT_FIELDS("op=finalize", keep_recording ? "keep=1" : ""), &reply,
                                FINALIZE_TIMEOUT_MS);
        if (!error) {
            const char *complaint = dft_message_get(&reply.message, "error")
                                        ?: dft_message_get(&reply.message, "warning");

            if (complaint) {
                make_room_for_complaint();
                warn_once("%s", complaint);
            }
            if (dft_has_flag(&reply.message, "leaving"))
                dft_message_receive_into(recorder.fd, &reply.message, reply.buffer, 0,
                                         LEAVING_TIMEOUT_MS);
        }
        dft_disconnect(recorder.fd);
    }
    copies.process->starter = 0;
    if (error == -ECONNRESET && started)
        warn_once("the recording ended before this program did");
    else if (error && (started || recorder.fd >= 0))
        warn_once("dftracerd %s; the trace may be incomplete", dft_describe_silence(error));
}

void dft_session_finalize(void)
{
    copies.process->finalized = true;
    finalize_files(false);
}

static bool is_starter(void)
{
    pid_t starter = copies.process->starter;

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
    if (!copies.is_own_permanent && own_probe.address && !*own_probe.semaphore)
        dft_ring_drop_if_unused();
    if (!copies.owner || !is_starter())
        return;
    /*
     * A handler that is registered now runs after every destructor. A copy that can be unloaded
     * must leave none behind, and cannot tell dlclose from exit, so its process stays recorded.
     */
    if (!copies.permanent || on_exit(complete_trace_at_exit, NULL) != 0)
        finalize_files(true);
}

/* After every other destructor of this file, of any priority. */
static void (*unload_last)(void) __attribute__((section(".fini_array.00001"), used)) = unload;
