/* The agent process: becomes the user, resolves the settings, then writes what it is sent. */
#include "main.h"

#include "layouts.h"
#include "lib/base/credentials.h"
#include "lib/base/proc.h"
#include "lib/base/values.h"
#include "lib/protocol/agent_descriptors.h"
#include "settings.h"
#include "site_expiry.h"
#include "site_folder.h"
#include "spool.h"
#include "store.h"
#include "summary_file.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

static bool is_own_root(int root)
{
    AUTO_CLOSE int own = open("/", O_PATH | O_CLOEXEC);
    struct stat ours, theirs;

    /* One folder may be the root of two mount namespaces. */
    return proc_mount_id(own) && proc_mount_id(own) == proc_mount_id(root) && !fstat(own, &ours) &&
           !fstat(root, &theirs) && ours.st_ino == theirs.st_ino;
}

static int become_user(const struct dft_message *who, struct failure *failure)
{
    static gid_t groups[NGROUPS_MAX];
    struct credentials user = {
        .uid = number_or(who, "uid", UINT64_MAX),
        .gid = number_or(who, "gid", UINT64_MAX),
        .privileged = number_or(who, "privileged", UINT64_MAX) == 1,
        .groups = groups,
    };

    dft_message_foreach (group, who, "group")
        if (user.group_count < NGROUPS_MAX)
            groups[user.group_count++] = strtoul(group, NULL, 10);
    umask(number_or(who, "umask", UINT64_MAX));
    /* Their root brings their mounts with it. Nothing may be loaded from there, such as NSS. */
    if (!is_own_root(AGENT_ROOT_FD) && (fchdir(AGENT_ROOT_FD) || chroot(".")))
        return fail(failure, EPERM, "cannot enter the caller's root folder: %m");
    int result = become(&user);

    if (result)
        return fail(failure, EPERM, "cannot act as uid %u: %s", user.uid, strerror(-result));
    /* As the user, for root squash. A folder that they may not enter fails only relative paths. */
    if (fchdir(AGENT_CWD_FD) && chdir("/"))
        return fail(failure, EPERM, "cannot enter the caller's working directory: %m");
    close(AGENT_ROOT_FD);
    close(AGENT_CWD_FD);
    return 0;
}

static int receive(struct dft_message *message)
{
    return dft_message_receive(AGENT_SOCKET_FD, message, DFT_REPLY_MAX, DFT_FOREVER);
}

static int answer(int result, const struct failure *failure, struct dft_message *reply)
{
    if (result)
        failure_to_reply(failure, reply);
    return dft_message_send(AGENT_SOCKET_FD, reply, DFT_FOREVER);
}

static bool serve_layout(void)
{
    AUTO_MESSAGE struct dft_message request = {}, reply = {};

    if (receive(&request))
        return false;
    layouts_answer(&request, &reply);
    return answer(0, NULL, &reply) == 0;
}

static bool begin(void)
{
    AUTO_MESSAGE struct dft_message who = {}, request = {}, settings = {};
    struct failure failure;

    if (receive(&who))
        return false;
    if (dft_message_get(&who, "layouts")) {
        for (bool is_user = !become_user(&who, &failure); is_user && serve_layout();)
            ;
        return false;
    }
    if (receive(&request))
        return false;
    int result = become_user(&who, &failure);

    if (!result && dft_message_get(&request, "site_keep_ns"))
        return answer(0, &failure, &settings) == 0;
    if (!result && dft_message_get(&request, "site_folder"))
        result = site_folder_enter(&request, &failure);
    result = result ?: settings_resolve(&request, &settings, &failure);
    if (!result && !dft_message_get(&settings, "idle"))
        result = store_open(&request, &settings, &failure);
    if (result)
        store_close(&(struct failure){});
    return answer(result, &failure, &settings) == 0 && !result;
}

static int write_chunk(const struct dft_message *request, struct dft_message *reply,
                       struct failure *failure)
{
    uint64_t handle = number_or(request, "file", UINT64_MAX);
    size_t size = number_or(request, "size", UINT64_MAX);

    if (size > INT_MAX)
        return -EPIPE;
    AUTO_FREE char *bytes = must(malloc(size));

    /* Whole, so that the daemon's death never leaves half a gzip member. */
    for (ssize_t received = 0, count; (size_t)received < size; received += count)
        if ((count =
                 TEMP_FAILURE_RETRY(read(AGENT_SOCKET_FD, bytes + received, size - received))) <= 0)
            return -EPIPE;
    if (dft_message_get(request, "replace")) {
        int result = summary_file_replace(bytes, size, reply, failure);

        if (result && dft_message_get(request, "patient"))
            dft_message_add(reply, "no_room", "1"); /* whatever the cause, the next may do better */
        return result;
    }
    struct addition addition = {
        .stem = dft_message_get(request, "create"),
        .bytes = bytes,
        .size = size,
        .events = number_or(request, "events", UINT64_MAX),
        .last = dft_message_get(request, "close"),
        .patient = dft_message_get(request, "patient"),
    };

    return store_append(handle, &addition, reply, failure);
}

static bool serve_request(void)
{
    AUTO_MESSAGE struct dft_message request = {}, reply = {};
    struct failure failure;

    if (receive(&request))
        return false;
    if (dft_message_get(&request, "site_keep_ns"))
        return answer(site_expire(&request, &reply, &failure), &failure, &reply) == 0;
    int result = dft_message_get(&request, "move")     ? spool_move_some(&reply, &failure)
                 : dft_message_get(&request, "retry")  ? spool_retry(&reply)
                 : dft_message_get(&request, "finish") ? store_close(&failure)
                                                       : write_chunk(&request, &reply, &failure);

    return result != -EPIPE && answer(result, &failure, &reply) == 0;
}

int agent_main(void)
{
    sigset_t all;

    /* Signals meant for the daemon, and SIGXFSZ. The agent leaves when its socket closes. */
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    prctl(PR_SET_NAME, "dftracerd-agent");
    close_from(AGENT_CWD_FD + 1);
    if (begin())
        while (serve_request())
            ;
    store_close(&(struct failure){}); /* the daemon may have been killed */
    _exit(0);
}
