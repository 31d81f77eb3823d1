/* `dftracerd serve`, the node's service, and `dftracerd private`, which a client starts for itself.
 */
#include "control/config.h"
#include "control/idle_mark.h"
#include "control/metrics_file.h"
#include "control/server.h"
#include "control/sessions.h"
#include "control/site.h"
#include "kernel/look.h"
#include "kernel/programs.h"
#include "lib/base/yaml_file.h"
#include "lib/protocol/client.h"
#include "lib/protocol/spawn.h"
#include "modes.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <systemd/sd-daemon.h>

static int configure(const struct options *options, struct failure *failure)
{
    const char *file = options->given[OPTION_CONFIG]
                           ?: access(DEFAULT_CONFIG_PATH, F_OK) ? NULL
                                                                : DEFAULT_CONFIG_PATH;
    int result = config_set("socket", DFT_DEFAULT_SOCKET, "the default socket", failure)
                     ?: (file ? config_read_file(file, failure) : 0)
                     ?: config_read_environment(failure);

    for (enum option_id id = 0; id < OPTION_COUNT && !result; id++)
        if (option_rows[id].field && options->given[id])
            result = config_set(option_rows[id].field, options->given[id], option_rows[id].flag,
                                failure);
    return result;
}

/* What a daemon that was killed leaves behind. */
static bool is_dead_socket(const struct sockaddr_un *address)
{
    AUTO_CLOSE int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    struct stat status;

    return lstat(address->sun_path, &status) == 0 && S_ISSOCK(status.st_mode) &&
           connect(probe, (const struct sockaddr *)address, sizeof(*address)) &&
           errno == ECONNREFUSED;
}

static int listen_at(const char *path, struct failure *failure)
{
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    AUTO_FREE char *copy = copy_string(path);
    mode_t mask = umask(0); /* everyone may connect; the daemon decides who is served */

    strcpy(address.sun_path, path);
    mkdir(dirname(copy), 0755);
    if (is_dead_socket(&address))
        unlink(path);
    bool failed = bind(fd, (struct sockaddr *)&address, sizeof(address)) || listen(fd, SOMAXCONN);

    umask(mask);
    if (failed && errno == EADDRINUSE)
        return fail(failure, EBUSY,
                    "%s is in use, by another dftracerd or as a file; stop that, or choose another "
                    "--socket",
                    path);
    if (failed)
        return fail(failure, EIO, "cannot listen on %s: %m; choose another --socket", path);
    return take_fd(&fd);
}

int serve_main(struct options *options)
{
    struct failure failure;

    if (configure(options, &failure) || server_prepare(true, &failure))
        return report_failure(&failure);
    bool activated = sd_listen_fds(1) > 0;
    int listener = activated ? SD_LISTEN_FDS_START : listen_at(config.socket, &failure);

    if (listener < 0)
        return report_failure(&failure);
    AUTO_CLOSE int name = activated ? -1 : open(config.socket, O_PATH | O_CLOEXEC);
    struct stat status;

    /* Only now: if the socket is another daemon's, so is the file. */
    if (metrics_file_start(&failure)) {
        if (!activated)
            unlink(config.socket);
        return report_failure(&failure);
    }
    idle_mark_init(listener);
    kernel_prepare_looks();
    sessions_enable_log();
    if (site_start(listener, &failure))
        return report_failure(&failure);
    say("ready on %s: version " DFTRACERD_VERSION ", %s programs, rings %lu x %lu KiB, open to %s",
        activated ? "systemd's socket" : config.socket, programs_variant(), config.shards,
        config.ring_size >> 10,
        config.allowed_users.count || config.allowed_groups.count ? "those in `allow`"
                                                                  : "everyone");
    sd_notify(0, "READY=1");
    server_run(listener, DOOR_SERVICE);
    metrics_file_stop();
    /* A successor may have replaced it while we finished the files. */
    if (fstat(name, &status) == 0 && status.st_nlink)
        unlink(config.socket);
    return 0;
}

static int print_site_folder(void *found, const char *key, const char *value, const char *place,
                             struct failure *failure)
{
    (void)place, (void)failure;
    if (equals(key, "site.folder"))
        *(bool *)found = puts(value) >= 0;
    return 0;
}

/* For dftracer-inspect. The other keys may name users whom a login node does not know. */
int site_folder_main(struct options *options)
{
    const char *file = options->operands[0] ?: DEFAULT_CONFIG_PATH;
    struct failure failure;
    bool found = false;

    if (yaml_file_read(file, print_site_folder, &found, &failure))
        say("%s", failure.text);
    else if (!found)
        say("%s has no site.folder, so jobs leave no summaries; ask your administrator", file);
    return found ? 0 : EXIT_FAILURE;
}

int private_main(struct options *options)
{
    static struct failure failure;
    cpu_set_t any[CPU_SETS];

    if (options->operands[0] || sd_is_socket(DFT_PRIVATE_LISTEN_FD, AF_UNIX, SOCK_STREAM, 1) <= 0) {
        say("`private` is for dftracer-ctl and libdftracer to start; see `dftracerd --help`");
        return EXIT_USAGE;
    }
    fcntl(DFT_PRIVATE_LISTEN_FD, F_SETFD, FD_CLOEXEC);
    /* Other jobs will share us, so the limits of the first are not ours. */
    static const int resources[] = {RLIMIT_FSIZE, RLIMIT_CPU, RLIMIT_AS, RLIMIT_DATA};

    for (size_t i = 0; i < ARRAY_SIZE(resources); i++) {
        struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};

        if (setrlimit(resources[i], &limit) && getrlimit(resources[i], &limit) == 0)
            setrlimit(resources[i], &(struct rlimit){limit.rlim_max, limit.rlim_max});
    }
    /* Off the core of the rank that happened to start us. */
    sched_setaffinity(0, sizeof(any), memset(any, 0xff, sizeof(any)));
    struct failure misconfigured;
    int bad_setting = config_read_environment(&misconfigured);

    /* We have no stderr: the client prints what went wrong. */
    if (server_prepare(false, &failure) || bad_setting) {
        failure = bad_setting ? misconfigured : failure;
        connections_refuse_with(&failure);
    }
    server_run(DFT_PRIVATE_LISTEN_FD, DOOR_PRIVATE);
    return 0;
}
