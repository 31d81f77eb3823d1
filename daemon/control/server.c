#include "server.h"

#include "config.h"
#include "daemon/kernel/hooks.h"
#include "daemon/layers/table.h"
#include "daemon/output/spawner.h"
#include "daemon/shards/shares.h"
#include "daemon/unwinding/unwinder.h"
#include "peers.h"
#include "sessions.h"

#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <systemd/sd-daemon.h>

/* Threads come and go with clients, and each arena keeps what it has had. */
#define MALLOC_ARENAS 8
#define ACCEPTS_AT_ONCE 64
#define RINGS_PART 16 /* of the node's memory */
/* Short, since a flood fills it and the others queue behind. Clients wait for room. */
#define SERVICE_BACKLOG 128

#ifndef SO_PASSRIGHTS
#define SO_PASSRIGHTS 83 /* Linux 6.16 */
#endif

enum { LISTENER, BEACON, SIGNALS, SESSION_ENDED, CONNECTIONS_CHANGED, WATCHED };

static struct pollfd watched[WATCHED];

struct preparation {
    struct failure failure;
    int result;
};

static void *prepare_shares(void *argument)
{
    uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * getpagesize();
    struct preparation *preparation = argument;
    const struct share_sizes sizes = {
        .shard_count = config.shards,
        .ring_size = config.ring_size,
        .rings_memory = config.memory_max ? config.memory_max / 2 : memory / RINGS_PART,
        .memory = config.limits.memory / 2, /* the rest is for recordings */
    };

    unwinders_limit_memory(config.limits.memory);
    preparation->result = shares_prepare(&sizes, &preparation->failure);
    return NULL;
}

/* The first rings are made while the verifier is at work. */
static int load(bool needs_kernel, struct failure *failure)
{
    struct preparation rings;
    pthread_t thread;

    if ((errno = pthread_create(&thread, NULL, prepare_shares, &rings)))
        return fail(failure, EIO, "cannot start the daemon's threads: %m");
    int result = layers_load(config.variant, failure);

    pthread_join(thread, NULL);
    if (result && !needs_kernel) {
        layers_do_without_kernel(failure);
        result = 0;
    }
    if (!result && rings.result)
        *failure = rings.failure;
    return result ?: rings.result;
}

int server_prepare(bool needs_kernel, struct failure *failure)
{
    struct rlimit files;
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL); /* if ignored, an agent's pid could be reused before we end it */
    mallopt(M_ARENA_MAX, MALLOC_ARENAS);
    tzset();
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    watched[SIGNALS].fd = signalfd(-1, &signals, SFD_CLOEXEC);
    watched[SESSION_ENDED].fd = sessions_ended_fd();
    watched[CONNECTIONS_CHANGED].fd = connections_changed_fd();
    watched[BEACON].fd = -1;

    int result = config_finish(failure) ?: load(needs_kernel, failure);

    if (result)
        return result;
    if ((result = spawner_start()))
        return fail(failure, EIO, "cannot start the daemon's threads: %s", strerror(-result));
    watched[BEACON].fd = peers_open_beacon();
    if (watched[BEACON].fd < 0)
        say("all beacons are taken, so programs find this daemon only by DFTRACER_SOCKET");
    return 0;
}

static void accept_from(const struct pollfd *listener, enum door door)
{
    for (int i = 0; listener->revents && i < ACCEPTS_AT_ONCE; i++) {
        int socket = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC);

        if (socket < 0) {
            if (errno == EMFILE || errno == ENFILE)
                usleep(10000); /* the listener stays readable */
            return;
        }
        connection_accept(socket, door);
    }
}

static void prepare_listener(int fd)
{
    fcntl(fd, F_SETFL, O_NONBLOCK);
    /* The protocol passes no descriptors, and closing a client's may block. */
    setsockopt(fd, SOL_SOCKET, SO_PASSRIGHTS, &(int){0}, sizeof(int));
}

/* A daemon whose shards are stuck is not alive, however well it accepts. */
static void *feed_watchdog(void *interval_us)
{
    for (;;) {
        usleep(*(uint64_t *)interval_us / 2);
        shares_check_alive();
        sd_notify(0, "WATCHDOG=1");
    }
    return NULL;
}

void server_run(int listener, enum door door)
{
    static uint64_t watchdog_us;
    eventfd_t count;

    watched[LISTENER].fd = listener;
    for (int i = 0; i < WATCHED; i++)
        watched[i].events = POLLIN;
    prepare_listener(listener);
    if (door == DOOR_SERVICE)
        listen(listener, SERVICE_BACKLOG);
    prepare_listener(watched[BEACON].fd);
    if (door == DOOR_SERVICE && sd_watchdog_enabled(0, &watchdog_us) > 0)
        start_thread("dft-watchdog", feed_watchdog, &watchdog_us);
    /* A private daemon's first client is waiting before it starts. */
    do {
        if (poll(watched, WATCHED, -1) < 0)
            continue;
        eventfd_read(watched[SESSION_ENDED].fd, &count);
        eventfd_read(watched[CONNECTIONS_CHANGED].fd, &count);
        accept_from(&watched[LISTENER], door);
        accept_from(&watched[BEACON], DOOR_BEACON);
    } while (!watched[SIGNALS].revents &&
             (door != DOOR_PRIVATE || listener < 0 || !connections_decide_to_leave()));

    if (door == DOOR_SERVICE)
        sd_notify(0, "STOPPING=1");
    close_fd(&watched[LISTENER].fd);
    close_fd(&watched[BEACON].fd);
    sessions_shut_down();
    connections_finish_replies();
    hooks_detach_if_idle(0);
}
