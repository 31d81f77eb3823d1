#include "session.h"

#include "exchange.h"
#include "protocol/characters.h"
#include "protocol/spawn.h"
#include "protocol/switches.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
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
static char probe_text[24];
static struct dft_probe own_probe;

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

/* Neither blocks on a full pipe nor raises SIGPIPE on a closed one. */
static void write_to_stderr(const char *line, size_t length)
{
    struct pollfd output = {.fd = STDERR_FILENO, .events = POLLOUT};

    if (poll(&output, 1, 0) != 1 || output.revents != POLLOUT)
        return;

    sigset_t pipe_signal, mask, pending;
    sigemptyset(&pipe_signal);
    sigaddset(&pipe_signal, SIGPIPE);
    sigprocmask(SIG_BLOCK, &pipe_signal, &mask);
    sigpending(&pending);
    if (write(STDERR_FILENO, line, length) < 0 && errno == EPIPE && !sigismember(&pending, SIGPIPE))
        sigtimedwait(&pipe_signal, NULL, &(struct timespec){0});
    sigprocmask(SIG_SETMASK, &mask, NULL);
}

/* Puts one ? for each unsafe character and each byte that is not UTF-8. Returns the new length. */
static size_t mask_unsafe(char *text)
{
    const unsigned char *in = (const unsigned char *)text, *end = in + strlen(text);
    char *out = text;

    for (size_t size; in < end; in += size ?: 1) {
        size = *in < 0x80 ? 1 : dft_sequence_length(in, end - in);
        if (!size || (size == 1 ? *in < ' ' || *in == 0x7f : dft_is_unsafe(in, size)))
            *out++ = '?';
        else
            out = (char *)memmove(out, in, size) + size;
    }
    return out - text;
}

__attribute__((format(printf, 1, 2))) static void warn_once(const char *format, ...)
{
    char line[1024] = "dftracer: ";
    size_t length = strlen(line);
    va_list arguments;

    if (atomic_exchange(&copies.process->warned, 1))
        return;
    va_start(arguments, format);
    vsnprintf(line + length, sizeof(line) - length, format, arguments);
    va_end(arguments);
    length = mask_unsafe(line);
    line[length] = '\n';
    write_to_stderr(line, length + 1);
}

static int connect_endpoint(int endpoint)
{
    if (endpoint == SERVICE)
        return dft_connect_service();
    if (endpoint == PRIVATE)
        return dft_connect_private();
    return dft_connect_beacon(endpoint - FIRST_BEACON);
}

/* For good. The syscall hook takes the records while the process is recorded. */
static void offer_records(bool sets_own_semaphore)
{
    static atomic_bool has_set_semaphore;

    if (!own_probe.address)
        return;
    *own_probe.offers_records = true;
    if (sets_own_semaphore && !atomic_exchange(&has_set_semaphore, true))
        ++*own_probe.semaphore;
}

static void note_recorded(const struct dft_message *reply, int endpoint)
{
    copies.process->last_daemon = endpoint;
    if (dft_has_flag(reply, "started"))
        copies.process->starter = getpid();
    offer_records(dft_has_flag(reply, "arm"));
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

/*
 * Says hello to each daemon until one records this process. A process can be attached to at any
 * time, so an earlier answer only tells whom to ask first, and to give `patience_ms`.
 */
static struct recorder find_recorder(int patience_ms)
{
    struct recorder recorder = {.fd = -1};
    int likely = copies.process->last_daemon;
    pid_t asked[ENDPOINT_END] = {0};

    for (int turn = likely ? 0 : 1; turn < ENDPOINT_END; turn++) {
        int endpoint = turn ?: likely;
        int fd = turn == likely ? -1 : connect_endpoint(endpoint);
        bool repeat = false;
        struct dft_short_reply reply;

        recorder.saw_stranger |= fd == -EPERM;
        if (fd < 0)
            continue;
        asked[turn] = dft_peer_pid(fd);
        for (int earlier = 0; earlier < turn; earlier++)
            repeat |= asked[turn] && asked[earlier] == asked[turn];
        if (repeat || (turn && is_slow(asked[turn]))) {
            dft_disconnect(fd);
            continue;
        }

        int error = dft_ask_briefly(copies.process, fd, "op=hello", "probe=", probe_text, &reply,
                                    turn ? HELLO_TIMEOUT_MS : patience_ms);
        const char *refusal = error ? NULL : dft_message_get(&reply.message, "error");

        if (!error && dft_has_flag(&reply.message, "recorded")) {
            note_recorded(&reply.message, endpoint);
            if ((refusal = refusal ?: warning_in(&reply.message)))
                warn_once("%s", refusal);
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
        warn_once("not tracing: no service at %s, and only root can start a private daemon; "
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

    if (complaint)
        warn_once("%s", complaint);
    if (dft_has_flag(&reply, "recorded"))
        note_recorded(&reply, endpoint);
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
    if (*probe_text)
        dft_message_add(request, "probe", probe_text);
    dft_request_add_context(request);

    if (recorder.fd >= 0)
        attempt.error = send_init(recorder.fd, recorder.endpoint, request);
    else
        attempt = dft_ask_any_daemon(send_init_to_any, request);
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

void dft_session_load(struct dft_probe own, unsigned layers)
{
    KEEP_CALLER_STATE;
    const void *probe = own.address;

    copies = dft_find_copies();
    own_probe = own;
    if (probe)
        snprintf(probe_text, sizeof(probe_text), "%" PRIxPTR, (uintptr_t)probe);

    bool asks =
        layers && !(probe && copies.preloaded) && !copies.process->finalized && may_be_enabled();
    if (is_silenced() || (!probe && !asks))
        return;

    struct recorder recorder = find_recorder(HELLO_TIMEOUT_MS);

    /* Under `run`, in a rootless container without the socket. */
    if (recorder.fd < 0 && recorder.saw_stranger && secure_getenv("DFTRACER_RUN") &&
        access(dft_service_path(), F_OK) != 0) {
        offer_records(true);
    } else if (asks) {
        struct dft_message request = {0};

        dft_message_add(&request, "implicit", "1");
        request_layers(recorder, &request, layers);
    } else if (recorder.fd >= 0) {
        dft_disconnect(recorder.fd);
    } else if (recorder.error) {
        warn_once("dftracerd %s; running on without it", dft_describe_silence(recorder.error));
    }
}

void dft_session_init(unsigned layers, const char *log, const char *data_dirs)
{
    KEEP_CALLER_STATE;
    struct dft_message request = {0};

    copies.process->finalized = false;
    if (is_silenced())
        return;

    struct recorder recorder = find_recorder(INIT_TIMEOUT_MS);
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
    bool started = copies.process->starter == getpid();
    struct dft_short_reply reply;

    if (is_silenced())
        return;

    struct recorder recorder = find_recorder(FINALIZE_TIMEOUT_MS);
    int error = recorder.error ?: -ECONNRESET;

    if (recorder.fd >= 0) {
        error = dft_ask_briefly(copies.process, recorder.fd, "op=finalize",
                                "keep=", keep_recording ? "1" : "", &reply, FINALIZE_TIMEOUT_MS);
        if (!error) {
            const char *complaint = dft_message_get(&reply.message, "error")
                                        ?: dft_message_get(&reply.message, "warning");
            static atomic_bool has_complained;

            /* A warning about a setting must not have used up the line for a damaged trace. */
            if (complaint && !atomic_exchange(&has_complained, true))
                atomic_store(&copies.process->warned, 0);
            if (complaint)
                warn_once("%s", complaint);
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

static void complete_trace_at_exit(int status, void *unused)
{
    (void)status, (void)unused;
    if (copies.process->starter != getpid())
        return;
    /* What exit is about to do. fflush(NULL) would wait for a thread that is reading stdin. */
    fcloseall();
    finalize_files(false);
}

static void unload(void)
{
    if (!copies.owner || copies.process->starter != getpid())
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
