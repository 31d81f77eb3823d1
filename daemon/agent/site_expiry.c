#include "site_expiry.h"

#include "lib/base/credentials.h"
#include "lib/base/values.h"
#include "site_folder.h"

#include <fcntl.h>
#include <sys/param.h>

#define STAMP ".last-expiry"
#define PERIOD_MAX_SECONDS (24L * 3600)

struct expiry {
    time_t oldest_kept;
    int top;
    const char *user;
    uint64_t removed;
};

static DIR *list_at(int parent, const char *name)
{
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

    return fd < 0 ? NULL : fdopendir(fd);
}

static bool is_numbered(const char *name, const char *prefix, uint64_t *number)
{
    return starts_with(name, prefix) && parse_count(name + strlen(prefix), number) == 0;
}

/* A summary or a draft of one. Whatever else has been put there stays. */
static bool is_ours(const char *name)
{
    return (starts_with(name, "summary-") && ends_with(name, ".pfw.gz")) ||
           starts_with(name, ".dftracer-");
}

static bool is_old(const struct expiry *expiry, int folder, const char *name)
{
    struct stat status;

    return fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           status.st_mtime < expiry->oldest_kept;
}

/* Each write renames a file, so the folder is as new as the last summary from any of its nodes. */
static void expire_job(struct expiry *expiry, int user, const char *name)
{
    AUTO_CLOSEDIR DIR *files = is_old(expiry, user, name) ? list_at(user, name) : NULL;

    for (struct dirent *file; files && (file = readdir(files));)
        if (is_ours(file->d_name))
            unlinkat(dirfd(files), file->d_name, 0);
    expiry->removed += files && unlinkat(user, name, AT_REMOVEDIR) == 0;
}

/* The user's own folder stays, so that nobody else can take its name. */
static int expire_user(void *argument)
{
    struct expiry *expiry = argument;
    AUTO_CLOSEDIR DIR *jobs = list_at(expiry->top, expiry->user);
    uint64_t id;

    for (struct dirent *job; jobs && (job = readdir(jobs));)
        if (is_numbered(job->d_name, JOB_FOLDER_PREFIX, &id))
            expire_job(expiry, dirfd(jobs), job->d_name);
    return 0;
}

/* So that the nodes which share a folder do not all walk it. A stamp of a user's does not count. */
static bool takes_turn(int top, time_t period)
{
    struct stat status;

    if (fstatat(top, STAMP, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        (status.st_uid == 0 || status.st_uid == NOBODY) && S_ISDIR(status.st_mode) &&
        labs(time(NULL) - status.st_mtime) < period)
        return false;
    unlinkat(top, STAMP, AT_REMOVEDIR);
    mkdirat(top, STAMP, 0700);
    return true;
}

int site_expire(const struct dft_message *request, struct dft_message *reply,
                struct failure *failure)
{
    const char *path = dft_message_get(request, "site_folder");
    time_t keep = number_or(request, "site_keep_ns", 0) / NS_PER_SECOND;
    bool is_shared = false;
    AUTO_CLOSE int top = site_folder_open(path, &is_shared, failure);
    struct expiry expiry = {.oldest_kept = time(NULL) - keep, .top = top};
    struct stat status;
    uint64_t uid;

    if (top < 0 || !keep || !takes_turn(top, MIN(keep / 4, PERIOD_MAX_SECONDS)))
        return MIN(top, 0);
    AUTO_CLOSEDIR DIR *users = list_at(top, ".");

    if (!users)
        return fail(failure, EIO, "cannot list %s, so old summaries stay: %m", path);
    for (struct dirent *user; (user = readdir(users));) {
        expiry.user = user->d_name;
        if (is_numbered(user->d_name, USER_FOLDER_PREFIX, &uid) &&
            !fstatat(top, user->d_name, &status, AT_SYMLINK_NOFOLLOW) &&
            (status.st_uid == uid || !status.st_uid))
            act_as(&(struct credentials){status.st_uid, status.st_gid, !status.st_uid, 0, NULL},
                   expire_user, &expiry);
    }
    dft_message_addf(reply, "removed", "%lu", expiry.removed);
    return 0;
}
