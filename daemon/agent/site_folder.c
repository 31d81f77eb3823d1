#include "site_folder.h"

#include "folder.h"
#include "lib/base/values.h"

#include <endian.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/prctl.h>
#include <sys/xattr.h>

#define SHARE_IT "if it is shared between nodes or has no ACLs, give it mode 1777"

int site_folder_open(const char *path, bool *is_shared, struct failure *failure)
{
    AUTO_FREE char *typed = format_string("%s/", path);
    struct folder top = {.fd = -1, .typed = typed};
    mode_t mask = umask(022);
    int result = folder_open(&top);
    AUTO_CLOSE int fd = top.fd;
    struct stat status;

    umask(mask);
    if (result || fstat(fd, &status))
        return fail(failure, EIO, "cannot open site.folder, %s: %s; make it, or name another", path,
                    strerror(result ? -result : errno));
    *is_shared = (status.st_mode & (S_ISVTX | S_IWOTH)) == (S_ISVTX | S_IWOTH);
    if (!*is_shared && (status.st_uid || status.st_mode & (S_IWGRP | S_IWOTH)))
        return fail(failure, EPERM,
                    "site.folder, %s, must be root's with mode 755, or have mode 1777", path);
    return take_fd(&fd);
}

/*
 * Files are opened by the effective ids, and signals are let in by the other two. So the user
 * cannot end or stop the agent, and the agent cannot become root again.
 */
static int write_as(uid_t uid, gid_t gid)
{
    if (!uid)
        return 0;
    return setgroups(0, NULL) || setresgid(gid, gid, gid) || setresuid(NOBODY, uid, NOBODY) ||
                   prctl(PR_SET_DUMPABLE, 0)
               ? -errno
               : 0;
}

static struct posix_acl_xattr_entry grant(uint16_t tag, uint16_t rights, uint32_t id)
{
    return (struct posix_acl_xattr_entry){htole16(tag), htole16(rights), htole32(id)};
}

/* Also for all that is made beneath it. */
static int let_read(int folder, uid_t uid)
{
    const struct {
        struct posix_acl_xattr_header header;
        struct posix_acl_xattr_entry entries[5];
    } acl = {{htole32(POSIX_ACL_XATTR_VERSION)},
             {grant(ACL_USER_OBJ, ACL_READ | ACL_WRITE | ACL_EXECUTE, ACL_UNDEFINED_ID),
              grant(ACL_USER, ACL_READ | ACL_EXECUTE, uid),
              grant(ACL_GROUP_OBJ, 0, ACL_UNDEFINED_ID),
              grant(ACL_MASK, ACL_READ | ACL_EXECUTE, ACL_UNDEFINED_ID),
              grant(ACL_OTHER, 0, ACL_UNDEFINED_ID)}};

    return fsetxattr(folder, "system.posix_acl_default", &acl, sizeof(acl), 0) ||
                   fsetxattr(folder, "system.posix_acl_access", &acl, sizeof(acl), 0)
               ? -errno
               : 0;
}

/* -EEXIST if the name is taken by a link, a file or somebody else's folder. */
static int open_own(int parent, const char *name, mode_t mode)
{
    int made = mkdirat(parent, name, mode) ? -errno : 0;
    AUTO_CLOSE int fd = openat(parent, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;

    if (fd < 0 || fstat(fd, &status))
        return made && made != -EEXIST ? made : -errno;
    if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid())
        return made ? -EEXIST : -EPERM;
    int folder = openat(fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return folder < 0 ? -errno : folder;
}

static int enter(int top, bool is_shared, uid_t uid, const char *user_name, const char *job_name)
{
    AUTO_CLOSE int user = open_own(top, user_name, 0700);
    int result = user < 0 ? user : is_shared ? 0 : let_read(user, uid);

    if (result)
        return result;
    AUTO_CLOSE int job = open_own(user, job_name, is_shared ? 0700 : 0750);

    return job < 0 ? job : fchdir(job) ? -errno : 0;
}

int site_folder_enter(const struct dft_message *request, struct failure *failure)
{
    const char *path = dft_message_get(request, "site_folder");
    uid_t uid = number_or(request, "site_uid", 0);
    gid_t gid = number_or(request, "site_gid", 0);
    AUTO_FREE char *user = format_string(USER_FOLDER_PREFIX "%u", uid);
    AUTO_FREE char *job =
        format_string(JOB_FOLDER_PREFIX "%s", dft_message_get(request, "job") ?: "");
    bool is_shared = false;
    AUTO_CLOSE int top = site_folder_open(path, &is_shared, failure);

    if (top < 0)
        return top;
    int result = (is_shared ? write_as(uid, gid) : 0) ?: enter(top, is_shared, uid, user, job);

    if (result == -EEXIST)
        return fail(failure, EPERM, "%s/%s or its %s is not a folder of %s; move it away", path,
                    user, job, is_shared ? "that user's" : "root's");
    if (result)
        return fail(failure, EIO, "cannot make %s/%s/%s: %s; %s", path, user, job,
                    strerror(-result),
                    is_shared || is_lack_of_room(-result) ? "check that file system" : SHARE_IT);
    return 0;
}
