/* `dftracer-ctl doctor`: can this user trace on this node, and if not, what would help? */
#include "commands.h"
#include "daemon.h"
#include "lib/client/kernel_features.h"
#include "lib/client/summary.h"
#include "lib/protocol/client.h"
#include "lib/protocol/find_program.h"
#include "lib/protocol/revisions.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#define ANSWER_TIMEOUT_MS 5000
#define TRIAL_BYTES 4096

/* Only the daemon holds the programs. Returns whether they work. */
static bool have_daemon_check(void)
{
    char path[PATH_MAX];
    int status = -1;
    pid_t child;

    signal(SIGCHLD, SIG_DFL); /* if ignored, its status would be lost */
    if (dft_find_daemon(path, (char[PATH_MAX]){}) &&
        !posix_spawn(&child, path, NULL, NULL, (char *[]){"dftracerd", "check", NULL}, environ))
        return waitpid(child, &status, 0) > 0 && status == 0;
    features_report(NULL);
    print_finding(GRADE_NOTE, "dftracerd", "not found, so the programs were not tried",
                  "install it beside dftracer-ctl, or set DFTRACER_DAEMON");
    return false;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static int record_one_write(int connection, const char *folder, struct failure *failure)
{
    AUTO_MESSAGE struct dft_message start = {}, started = {}, stop = {}, stopped = {};
    AUTO_FREE char *path = format_string("%s/data", folder);

    dft_message_add(&start, "op", "start");
    dft_message_addf(&start, "pid", "%d", getpid());
    dft_message_addf(&start, "output", "%s/", folder);
    dft_message_add(&start, "data_dir", folder);
    dft_message_add(&start, "childless", "1");
    if (daemon_ask(connection, &start, &started, failure))
        return -failure->error;
    AUTO_CLOSE int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    ssize_t written = write(file, (char[TRIAL_BYTES]){}, TRIAL_BYTES);

    dft_message_add(&stop, "op", "stop");
    dft_message_add(&stop, "id", dft_message_get(&started, "id") ?: "");
    if (daemon_ask(connection, &stop, &stopped, failure))
        return -failure->error;
    json_auto_t *summary = json_loads(dft_message_get(&stopped, "summary") ?: "", 0, NULL);
    const json_t *problem = json_array_get(json_object_get(summary, "problems"), 0);

    if (problem)
        return fail(failure, EIO, "%s", json_string_value(problem));
    if ((ssize_t)count_in(summary, "bytes_written") != written || !count_in(summary, "trace_count"))
        return fail(failure, EIO, "a write was not recorded; ask root to run `dftracerd check`");
    return 0;
}

static bool try_recording(int connection)
{
    AUTO_FREE char *pattern = format_string("%s/dftracer-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    AUTO_FREE char *folder = mkdtemp(pattern) ? realpath(pattern, NULL) : NULL;
    struct failure failure;
    int result = folder ? record_one_write(connection, folder, &failure)
                        : fail(&failure, EIO, "cannot make %s: %m; set TMPDIR", pattern);

    if (folder)
        nftw(folder, remove_entry, 1, FTW_DEPTH | FTW_PHYS);
    print_finding(!result            ? GRADE_OK
                  : result == -EBUSY ? GRADE_NOTE
                                     : GRADE_FAILED,
                  "trial recording", result ? failure.text : "a write was recorded", NULL);
    return !result || result == -EBUSY;
}

static const char *cure_for(int error, bool can_do_without)
{
    switch (-error) {
    case ENOENT:
    case ECONNREFUSED:
        return can_do_without ? "you get a private daemon; for other users, run `systemctl enable "
                                "--now dftracerd.socket`"
                              : "ask your administrator to run `systemctl enable --now "
                                "dftracerd.socket`, or set DFTRACER_SOCKET, or use sudo";
    case EACCES:
        return "ask your administrator to open the socket and its folders to you";
    case ENAMETOOLONG:
    case ENOTDIR:
        return "set DFTRACER_SOCKET to the socket's path, of at most 107 bytes";
    default:
        return "see `systemctl status dftracerd` and `journalctl -u dftracerd`";
    }
}

static void report_age(const struct dft_message *reply)
{
    char lacks[DFT_LACKS_SIZE];

    if (!dft_lacks(dft_revision_of(reply), NULL, lacks))
        return;
    AUTO_FREE char *detail = format_string("older than this dftracer-ctl: it lacks %s", lacks);

    print_finding(GRADE_NOTE, "service's age", detail, "ask your administrator to upgrade it");
}

/* Returns whether this user can trace. */
static bool check_service(bool can_do_without)
{
    AUTO_MESSAGE struct dft_message request = {}, reply = {};
    AUTO_CLOSE int connection = dft_connect_service();
    struct failure failure;

    dft_message_add(&request, "op", "status");
    dft_add_revision(&request);
    int error =
        connection < 0 ? connection : dft_exchange(connection, &request, &reply, ANSWER_TIMEOUT_MS);

    if (error) {
        AUTO_FREE char *detail = format_string("%s: %s", dft_service_path(), strerror(-error));
        bool harmless = can_do_without && (error == -ENOENT || error == -ECONNREFUSED);

        print_finding(harmless ? GRADE_NOTE : GRADE_FAILED, "service", detail,
                      cure_for(error, can_do_without));
        return harmless;
    }
    if (failure_from_reply(&failure, &reply)) {
        print_finding(GRADE_FAILED, "service", failure.text, NULL);
        return false;
    }
    json_auto_t *status = json_loads(dft_message_get(&reply, "status") ?: "", 0, NULL);
    AUTO_FREE char *detail = format_string("%s: version %s, %s programs", dft_service_path(),
                                           text_in(status, "version"), text_in(status, "variant"));

    print_finding(GRADE_OK, "service", detail, NULL);
    report_age(&reply);
    return try_recording(connection);
}

int doctor_main(struct options *options)
{
    bool can_do_without_service = false;

    (void)options;
    if (has_tracing_privilege()) {
        can_do_without_service = have_daemon_check();
    } else {
        features_report(NULL);
        print_finding(GRADE_OK, "privileges", "none, and the service asks for none", NULL);
    }
    bool works = check_service(can_do_without_service);

    printf("\nYou %s trace on this node.\n", works ? "can" : "cannot");
    return works ? 0 : EXIT_FAILURE;
}
