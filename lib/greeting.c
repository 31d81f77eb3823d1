#include "greeting.h"

#include "exchange.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct dft_self dft_self;

/* `spare` is a socket that the last try has left unconnected, or negative. */
static int connect_endpoint(int endpoint, int *spare)
{
    if (endpoint == DFT_SERVICE)
        return dft_connect_service();

    struct dft_address address = endpoint == DFT_PRIVATE
                                     ? dft_private_address()
                                     : dft_beacon_address(endpoint - DFT_FIRST_BEACON);
    int fd = dft_try_trusted(&address, spare);

    return fd == -EPERM && endpoint == DFT_PRIVATE ? -ECONNREFUSED : fd;
}

void dft_set_own_semaphore(void)
{
    static atomic_bool has_set_semaphore;

    if (!atomic_exchange(&has_set_semaphore, true))
        ++*dft_self.probe.semaphore;
}

void dft_offer_records(enum dft_offers offers)
{
    if (offers > *dft_self.probe.offers)
        *dft_self.probe.offers = offers;
}

void dft_make_room_for_complaint(void)
{
    static atomic_bool has_complained;

    if (!atomic_exchange(&has_complained, true))
        atomic_store(&dft_self.copies.process->warned, 0);
}

static bool hand_over_ring(int daemon)
{
    int fd = dft_ring_renew_as_file();
    struct dft_short_reply reply;
    char field[32];

    if (fd < 0) {
        dft_make_room_for_complaint();
        dft_warn("regions are not recorded: no memory for them can be shared: %s", strerror(-fd));
        return false;
    }
    snprintf(field, sizeof(field), "ring_fd=%d", fd);
    int error = dft_ask_briefly(dft_self.copies.process, daemon,
                                DFT_FIELDS("op=hello", dft_self.probe_field, field), &reply,
                                DFT_HELLO_TIMEOUT_MS);
    close(fd);
    if (!error && dft_has_flag(&reply.message, "ring"))
        return true;
    dft_make_room_for_complaint();
    dft_warn("regions are not recorded: dftracerd cannot open this program's descriptors, or the "
             "program has loaded too many copies of libdftracer");
    return false;
}

void dft_note_recorded(int daemon, const struct dft_message *reply, int endpoint)
{
    dft_self.copies.process->last_daemon = endpoint;
    if (dft_has_flag(reply, "started"))
        dft_self.copies.process->starter = getpid();
    if (!dft_self.probe.address)
        return;
    if (dft_has_flag(reply, "no_kernel")) {
        dft_self.hands_over_descriptor = dft_self.probe.announce;
        if (dft_self.hands_over_descriptor && dft_has_flag(reply, "arm") &&
            (dft_has_flag(reply, "ring") || hand_over_ring(daemon)))
            dft_set_own_semaphore();
        return;
    }
    if (!dft_has_flag(reply, "ring") && !dft_has_flag(reply, "no_regions"))
        dft_offer_records(DFT_OFFERS_ALL);
    if (dft_has_flag(reply, "arm")) {
        dft_offer_records(DFT_OFFERS_IN_PLACE_OF_PROBE);
        dft_set_own_semaphore();
    }
}

/* With `arm`, the first is for libraries that do not know that field. */
const char *dft_warning_in(const struct dft_message *reply)
{
    const char *first = dft_message_get(reply, "warning");

    return first && dft_has_flag(reply, "arm") ? dft_message_next(reply, "warning", first) : first;
}

static bool is_slow(pid_t daemon)
{
    return daemon == dft_self.copies.process->slow_pid &&
           dft_monotonic_ms() < dft_self.copies.process->slow_until;
}

static void close_spare(const int *spare)
{
    if (*spare >= 0)
        close(*spare);
}

/* The kernel answers this for the daemon, so nothing is waited for. */
static bool roll_call_omits_us(int beacon)
{
    struct dft_address address = dft_beacon_address(beacon);
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd < 0)
        return false;

    bool is_omitted =
        sendto(fd, "?", 1, MSG_NOSIGNAL, (struct sockaddr *)&address.name, address.length) == 1;
    close(fd);
    return is_omitted;
}

/* Negative if we cannot see it. */
static int beacon_of(int endpoint, pid_t daemon, int *spare)
{
    if (endpoint >= DFT_FIRST_BEACON)
        return endpoint - DFT_FIRST_BEACON;
    for (int beacon = 0; daemon && beacon < DFT_BEACON_COUNT; beacon++) {
        int fd = connect_endpoint(DFT_FIRST_BEACON + beacon, spare);

        if (fd < 0)
            continue;

        bool is_same = dft_peer_pid(fd) == daemon;
        dft_disconnect(fd);
        if (is_same)
            return beacon;
    }
    return -1;
}

static bool need_not_greet(int endpoint, pid_t daemon, int *spare)
{
    int beacon = beacon_of(endpoint, daemon, spare);

    return (beacon >= 0 && roll_call_omits_us(beacon)) || dft_is_stopped(daemon);
}

struct dft_recorder dft_find_recorder(int patience_ms, bool has_asked)
{
    struct dft_recorder recorder = {.fd = -1};
    int likely = dft_self.copies.process->last_daemon;
    int spare __attribute__((cleanup(close_spare))) = -1;
    pid_t asked[DFT_ENDPOINT_END] = {0};

    for (int turn = likely ? 0 : 1; turn < DFT_ENDPOINT_END; turn++) {
        int endpoint = turn ?: likely;
        bool glances = !has_asked && endpoint == DFT_SERVICE;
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
            (!has_asked && need_not_greet(endpoint, asked[turn], &spare))) {
            dft_disconnect(fd);
            continue;
        }

        int error = dft_ask_briefly(dft_self.copies.process, fd,
                                    DFT_FIELDS("op=hello", dft_self.probe_field), &reply,
                                    turn ? DFT_HELLO_TIMEOUT_MS : patience_ms);
        const char *refusal = error ? NULL : dft_message_get(&reply.message, "error");

        if (!error && dft_has_flag(&reply.message, "recorded")) {
            if ((refusal = refusal ?: dft_warning_in(&reply.message)))
                dft_warn("%s", refusal);
            dft_note_recorded(fd, &reply.message, endpoint);
            return (struct dft_recorder){.fd = fd, .endpoint = endpoint};
        }
        if (refusal && (endpoint == DFT_SERVICE || endpoint == likely))
            dft_warn("%s", refusal);
        if (error == -ETIMEDOUT) {
            dft_self.copies.process->slow_pid = asked[turn];
            dft_self.copies.process->slow_until = dft_monotonic_ms() + DFT_SILENCE_MS;
        }
        /* A private daemon that is just leaving resets its last connections. */
        if (error && error != -ECONNRESET)
            recorder.error = error;
        dft_disconnect(fd);
    }
    return recorder;
}
